#include "store/endpoints.h"

#include "base/fail.h"
#include "wire/frame.h"

namespace gradwell::gateway {
namespace {

// Makes a member that has lost its leader fail requests and end watches, where it would otherwise
// stay silent for ever.
constexpr std::string_view kRequireLeader = "Grpc-Metadata-hasleader: true\r\n";

bool MayPass(const Failure& failure) {
  switch (failure.code) {
    case Code::kCancelled:
    case Code::kUnknown:
    case Code::kDeadlineExceeded:
    case Code::kInternal:
    case Code::kUnavailable: return true;
    // A full database has this code too, and stays full.
    case Code::kResourceExhausted: return failure.message.ends_with("too many requests");
    default: return false;
  }
}

}  // namespace

void Endpoints::Retry(Waiter& waiter, const Try& action) {
  size_t endpoint = current_;
  std::string trouble = "it does not answer";
  const Waiter::Subject subject = [&] {
    return fmt::format("the store at {}: {}", addresses_[endpoint].ToString(), trouble);
  };
  for (;; waiter.BackOff(subject)) {
    endpoint = current_;
    try {
      Waiter attempt = waiter.Attempt(request_timeout_);
      Line line = Connect(endpoint, attempt, subject);
      Interpret(endpoint, [&] { action(line, attempt, subject); });
      const std::lock_guard lock(mutex_);
      if (line.http) idle_.push_back(std::move(line));
      return;
    } catch (const Disconnected& error) {
      trouble = error.what();
    } catch (const Timeout&) {
      trouble = "it does not answer";
    }
    Leave(endpoint);
  }
}

void Endpoints::Interpret(size_t endpoint, const std::function<void()>& read) const {
  const auto fail = [&](std::string_view why) {
    Fail("{} is not etcd 3.4 or later, nor an embedded store: {}", addresses_[endpoint].ToString(),
         why);
  };
  try {
    read();
  } catch (const wire::ProtocolError& error) {
    fail(error.what());
  } catch (const Json::exception&) {
    fail("its answer is not the JSON of one");
  }
}

// Of several threads that fail at one member, only the first moves on.
void Endpoints::Leave(size_t endpoint) {
  current_.compare_exchange_strong(endpoint, (endpoint + 1) % addresses_.size());
}

Endpoints::Line Endpoints::Connect(size_t endpoint, Waiter& attempt,
                                   const Waiter::Subject& subject) {
  for (const std::lock_guard lock(mutex_); !idle_.empty();) {
    Line line = std::move(idle_.back());
    idle_.pop_back();
    if (line.endpoint == endpoint && line.http->CanBeReused()) return line;
  }
  return {std::make_unique<HttpClient>(addresses_[endpoint], attempt, subject), endpoint};
}

void Post(HttpClient& http, const char* path, const Json& request, Waiter& waiter,
          const Waiter::Subject& subject) {
  const unsigned status = http.PostJson(path, kRequireLeader, request.dump(), waiter, subject);
  if (status == 200) return;
  const std::string body = http.ReadBody(waiter, subject);
  if (Json::accept(body)) ParseReply(body);
  // A load balancer in front of the members says this in its own words.
  if (status >= 502 && status <= 504) Fail<Disconnected>("HTTP status {}", status);
  Fail<wire::ProtocolError>("it answers {} with HTTP status {}", path, status);
}

Json ParseReply(const std::string& text) {
  Json reply = Json::parse(text);
  if (const std::optional<Failure> failure = ReadFailure(reply)) {
    if (MayPass(*failure)) throw Disconnected(failure->message);
    throw Refused(failure->code, "the store refused a request: " + failure->message);
  }
  return reply;
}

}  // namespace gradwell::gateway
