#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "http/client.h"
#include "store/connect.h"
#include "store/gateway_json.h"

namespace gradwell::gateway {

// The store understood the request and will not do it. Asking again would not help.
class Refused : public Error {
 public:
  Refused(Code code, const std::string& message) : Error(message), code_(code) {}

  Code code() const { return code_; }

 private:
  Code code_;
};

// etcd has reached its quota. The write that reaches it is applied all the same.
class Full : public Error {
 public:
  using Error::Error;
};

// Requests to whichever of a store's members is working. Thread-safe.
class Endpoints {
 public:
  // A connection, and the member that it goes to.
  struct Line {
    std::unique_ptr<HttpClient> http;
    size_t endpoint = 0;
  };
  // One try at something. It may throw Disconnected or Timeout to have the next member tried,
  // and Full to be run again in a while.
  using Try = std::function<void(Line& line, Waiter& attempt, const Waiter::Subject& subject)>;

  Endpoints(const StoreAddress& address, Seconds request_timeout, const Credentials& credentials);

  // Runs `action` on a connection until it succeeds. A connection that it leaves idle is kept.
  void Retry(Waiter& waiter, const Try& action);
  // Sends a request, and leaves the response's body unread unless it is a failure.
  void Post(Line& line, const char* path, const Json& request, Waiter& waiter,
            const Waiter::Subject& subject);
  // The next request then logs in again.
  void ForgetLogin();

  // Throws InvalidArgument, naming the member, if `read` finds that its answer is not a store's.
  void Interpret(size_t endpoint, const std::function<void()>& read) const;
  void Leave(size_t endpoint);

  uint64_t connections() const { return connections_; }
  void NoteRefusal(const std::string& reason);
  std::optional<WriteRefusal> last_refusal() const;

 private:
  Line Connect(size_t endpoint, Waiter& attempt, const Waiter::Subject& subject);
  void NoteFull(const Waiter::Subject& subject);

  void LogIn(Line& line, Waiter& waiter, const Waiter::Subject& subject);
  void PostWith(std::string_view authorization, Line& line, const char* path, const Json& request,
                Waiter& waiter, const Waiter::Subject& subject) const;

  const std::vector<Address> addresses_;
  const Seconds request_timeout_;
  std::shared_ptr<const TlsContext> tls_;
  Token token_;                // For an embedded store.
  std::optional<Json> login_;  // The request, for an etcd that has users.
  std::atomic<size_t> current_ = 0;
  std::atomic<uint64_t> connections_ = 0;
  mutable std::mutex mutex_;
  std::optional<WriteRefusal> last_refusal_;
  Clock::time_point next_warning_;
  std::vector<Line> idle_;
  std::optional<std::string> authorization_;  // The header's value, unless a login is due.
};

// Throws Disconnected if the text reports a failure that may pass by itself, Full for a full
// database, and Refused for any other.
Json ParseReply(const std::string& text);

}  // namespace gradwell::gateway
