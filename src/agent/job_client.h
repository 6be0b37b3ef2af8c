#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/job.h"
#include "http/daemon_request.h"

namespace gradwell {

// Calls the job API of whichever agent answers. For one thread.
class JobClient {
 public:
  // It starts from the agent at `url` if there is one, and otherwise from those in the store.
  // `timeout` is how long a call may find none.
  JobClient(std::string cluster, const std::string& url, Credentials credentials, Seconds timeout);

  // The request must do no harm when it is repeated. Throws InvalidArgument if it is at fault.
  Json Call(const DaemonRequest& request);
  // The same, but returns nothing for what is not there.
  std::optional<Json> CallIfThere(const DaemonRequest& request);

 private:
  HttpResponse Send(const DaemonRequest& request);
  void Discover(Waiter& waiter);

  const std::string cluster_;
  Credentials credentials_;
  const Seconds timeout_;
  std::vector<Address> agents_;  // The first is tried first.
  bool knows_others_ = false;
};

}  // namespace gradwell
