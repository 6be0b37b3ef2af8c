#include "store/endpoints.h"

#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "wire/frame.h"

namespace gradwell::gateway {
namespace {

// Makes a member that has lost its leader fail requests and end watches, where it would otherwise
// stay silent for ever.
constexpr const char* kRequireLeader = "Grpc-Metadata-hasleader";

// Each write that a full etcd refuses still goes through its log.
constexpr Seconds kFullRetryInterval{0.25};
constexpr Seconds kFullWarningInterval{30};

// A login lasts minutes, and ends with any change to etcd's users. The request was not applied.
bool NeedsLogin(const Refused& refused) {
  const std::string_view message = refused.what();
  return refused.code() == Code::kUnauthenticated || message.ends_with("auth store is old") ||
         message.ends_with("user name is empty");
}

bool MayPass(const Failure& failure) {
  switch (failure.code) {
    case Code::kCancelled:
    case Code::kUnknown:
    case Code::kDeadlineExceeded:
    case Code::kInternal:
    case Code::kUnavailable: return true;
    case Code::kResourceExhausted: return failure.message.ends_with("too many requests");
    default: return false;
  }
}

}  // namespace

Endpoints::Endpoints(const StoreAddress& address, Seconds request_timeout,
                     const Credentials& credentials)
    : addresses_(address.endpoints), request_timeout_(request_timeout) {
  const Credentials::Etcd& etcd = credentials.etcd;
  if (address.kind == StoreAddress::Kind::kEmbedded) {
    tls_ = credentials.tls;
    token_ = credentials.token;
    authorization_.emplace();
    return;
  }
  if (address.kind == StoreAddress::Kind::kEtcdWithTls) {
    tls_ = std::make_shared<const TlsContext>(etcd.tls);
  } else if (!etcd.tls.authority.empty() || !etcd.tls.certificate.empty()) {
    Fail("etcd's certificates are given, but etcd:// has no TLS (write etcds://)");
  }
  if (etcd.user.empty()) {
    authorization_.emplace();
  } else {
    login_ = Json{{"name", etcd.user}, {"password", etcd.password}};
  }
}

void Endpoints::Retry(Waiter& waiter, const Try& action) {
  size_t endpoint = current_;
  std::string trouble = "it does not answer";
  const Waiter::Subject subject = [&] {
    return fmt::format("the store at {}: {}", addresses_[endpoint].ToString(), trouble);
  };
  for (std::set<size_t> refusers;; waiter.BackOff(subject)) {
    endpoint = current_;
    try {
      Waiter attempt = waiter.Attempt(request_timeout_);
      Line line = Connect(endpoint, attempt, subject);
      Interpret(endpoint, [&] { action(line, attempt, subject); });
      const std::lock_guard lock(mutex_);
      if (line.http) idle_.push_back(std::move(line));
      return;
    } catch (const Full& error) {
      trouble = error.what();
      NoteFull(subject);
      waiter.Pause(kFullRetryInterval, subject);
    } catch (const Disconnected& error) {
      trouble = error.what();
    } catch (const PermissionDenied& error) {
      // It may be only this member whose certificate has run out.
      refusers.insert(endpoint);
      if (refusers.size() == addresses_.size()) throw;
      trouble = error.what();
    } catch (const Timeout&) {
      // An attempt that the caller's deadline cut short says nothing new.
      if (!waiter.expired()) trouble = "it does not answer";
    }
    Leave(endpoint);
  }
}

// Many writers wait in silence, and this does not pass unless somebody acts.
void Endpoints::NoteFull(const Waiter::Subject& subject) {
  NoteRefusal("etcd is full");
  std::unique_lock lock(mutex_);
  if (Clock::now() < next_warning_) return;
  next_warning_ = After(Clock::now(), kFullWarningInterval);
  lock.unlock();
  Log(LogLevel::kWarning, "waiting for {}", subject());
}

void Endpoints::NoteRefusal(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  last_refusal_ = {Clock::now(), reason};
}

std::optional<WriteRefusal> Endpoints::last_refusal() const {
  const std::lock_guard lock(mutex_);
  return last_refusal_;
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
  auto http =
      std::make_unique<HttpClient>(addresses_[endpoint], attempt, subject, tls_.get(), token_);
  ++connections_;
  return {std::move(http), endpoint};
}

void Endpoints::Post(Line& line, const char* path, const Json& request, Waiter& waiter,
                     const Waiter::Subject& subject) {
  for (bool is_fresh = false;;) {
    std::unique_lock lock(mutex_);
    const std::optional<std::string> authorization = authorization_;
    lock.unlock();
    try {
      if (authorization) return PostWith(*authorization, line, path, request, waiter, subject);
      LogIn(line, waiter, subject);
      is_fresh = true;
    } catch (const Refused& refused) {
      if (login_ && NeedsLogin(refused)) {
        ForgetLogin();
        if (is_fresh) throw Disconnected(refused.what());
      } else if (NeedsLogin(refused) || refused.code() == Code::kPermissionDenied ||
                 !authorization) {
        Fail<PermissionDenied>("{} (check --etcd-user, its password, and its role)",
                               refused.what());
      } else {
        throw;
      }
    }
  }
}

void Endpoints::ForgetLogin() {
  const std::lock_guard lock(mutex_);
  if (login_) authorization_.reset();
}

void Endpoints::LogIn(Line& line, Waiter& waiter, const Waiter::Subject& subject) {
  PostWith("", line, kLoginPath, login_.value(), waiter, subject);
  const Json reply = ParseReply(line.http->ReadBody(waiter, subject));
  const std::lock_guard lock(mutex_);
  authorization_ = reply.at("token").get<std::string>();
}

void Endpoints::PostWith(std::string_view authorization, Line& line, const char* path,
                         const Json& request, Waiter& waiter,
                         const Waiter::Subject& subject) const {
  HttpHeaders headers = {{"Content-Type", "application/json"}, {kRequireLeader, "true"}};
  if (!authorization.empty()) headers.emplace_back("Authorization", authorization);
  const unsigned status = line.http->Send("POST", path, headers, request.dump(), waiter, subject);
  if (status == 200) return;
  const std::string body = line.http->ReadBody(waiter, subject);
  const Json reply = Json::accept(body) ? ParseReply(body) : Json();
  if ((status == 401 || status == 403) && reply.contains("error")) {
    Fail<PermissionDenied>("the store at {} refused this process: {}",
                           addresses_[line.endpoint].ToString(), reply.value("error", ""));
  }
  if (body.starts_with("CommonName")) {
    Fail<PermissionDenied>(
        "an etcd that has users takes only a client certificate with no common name (CN)");
  }
  if (status == 404 && body.starts_with("404 page not found")) {
    Fail(
        "{} does not serve etcd's JSON gateway (if it is etcd, set `enable-grpc-gateway: true`, "
        "which etcd 3.4 leaves off when it is started with --config-file)",
        addresses_[line.endpoint].ToString());
  }
  // A load balancer in front of the members says this in its own words.
  if (status >= 502 && status <= 504) Fail<Disconnected>("HTTP status {}", status);
  Fail<wire::ProtocolError>("it answers {} with HTTP status {}", path, status);
}

Json ParseReply(const std::string& text) {
  Json reply = Json::parse(text);
  if (const std::optional<Failure> failure = ReadFailure(reply)) {
    if (MayPass(*failure)) throw Disconnected(failure->message);
    if (failure->message.ends_with("database space exceeded"))
      Fail<Full>("etcd is full, and takes no writes ({})", kHowToMakeRoom);
    throw Refused(failure->code, "the store refused a request: " + failure->message);
  }
  return reply;
}

}  // namespace gradwell::gateway
