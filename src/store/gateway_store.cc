// The Store that talks to etcd's JSON gateway, or to an embedded store.
#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "store/connect.h"
#include "store/endpoints.h"
#include "wire/frame.h"

namespace gradwell {
namespace {

using gateway::Code;
using gateway::Endpoints;
using gateway::Json;
using gateway::ReadArray;
using gateway::ReadNumber;
using gateway::Refused;
using gateway::WriteNumber;
using Outcome = CommitResult::Outcome;

// Resumes on another connection, from the revision after the last that it delivered.
class GatewayWatch : public Watch {
 public:
  GatewayWatch(Endpoints& endpoints, std::string root, KeyRange range, Revision first)
      : endpoints_(&endpoints), root_(std::move(root)), range_(std::move(range)), next_(first) {}

  std::optional<std::vector<Event>> Next(Waiter& waiter) override {
    const Waiter::Subject subject = [this] {
      return "a change to " + Quoted(range_.first) + " in the store";
    };
    std::vector<Event> events;
    while (events.empty() && !compacted_) {
      if (!line_.http) Open(waiter, events);
      if (!events.empty() || compacted_) break;
      try {
        endpoints_->Interpret(line_.endpoint,
                              [&] { Take(line_.http->ReadLine(waiter, subject), events); });
      } catch (const Disconnected&) {
        line_.http.reset();
        endpoints_->Leave(line_.endpoint);
        waiter.BackOff(subject);
      }
    }
    if (compacted_) return std::nullopt;
    return events;
  }

 private:
  void Open(Waiter& waiter, std::vector<Event>& events) {
    Json request = gateway::WriteRange(range_, root_);
    request["start_revision"] = WriteNumber(next_);
    endpoints_->Retry(waiter, [&](Endpoints::Line& line, Waiter& attempt,
                                  const Waiter::Subject& subject) {
      endpoints_->Post(line, gateway::kWatchPath, {{"create_request", request}}, attempt, subject);
      Take(line.http->ReadLine(attempt, subject), events);
      line_ = std::move(line);
    });
  }

  void Take(const std::string& text, std::vector<Event>& events) {
    const Json result = gateway::ParseReply(text).at("result");
    compacted_ = ReadNumber(result, "compact_revision") != 0;
    if (!compacted_ && result.value("canceled", false)) {
      endpoints_->ForgetLogin();  // That is how etcd answers one that has run out.
      throw Disconnected(result.value("cancel_reason", "it cancelled the watch"));
    }
    for (const Json& event : ReadArray(result, "events"))
      events.push_back(gateway::ReadEvent(event, root_));
    if (!events.empty()) next_ = After(events.back().entry.modified);
  }

  Endpoints* endpoints_;
  std::string root_;
  KeyRange range_;
  Revision next_;
  bool compacted_ = false;
  Endpoints::Line line_;
};

// From the text of etcd's /metrics. Zero if it names none.
uint64_t QuotaIn(const std::string& metrics) {
  constexpr std::string_view kGauge = "\netcd_server_quota_backend_bytes ";
  const size_t line = metrics.find(kGauge);
  if (line == std::string::npos) return 0;
  const char* first = metrics.data() + line + kGauge.size();
  double bytes = 0;
  std::from_chars(first, metrics.data() + metrics.size(), bytes);
  return bytes > 0 && bytes < 0x1p63 ? static_cast<uint64_t>(bytes) : 0;
}

class GatewayStore : public StoreClient {
 public:
  GatewayStore(const StoreAddress& address, Seconds request_timeout, const Credentials& credentials)
      : root_(address.root),
        is_etcd_(address.kind != StoreAddress::Kind::kEmbedded),
        endpoints_(address, request_timeout, credentials) {}

  std::optional<Entry> Get(const std::string& key, Waiter& waiter) override {
    return ReadKey(key, Revision::kNone, waiter);
  }

  std::optional<Entry> GetAt(const std::string& key, Revision revision, Waiter& waiter) override {
    try {
      return ReadKey(key, revision, waiter);
    } catch (const Refused& refused) {
      if (refused.code() != Code::kOutOfRange) throw;
      return Get(key, waiter);
    }
  }

  Listing List(const std::string& prefix, Waiter& waiter) override {
    return ListNewer(prefix, Revision::kNone, waiter);
  }

  Listing ListNewer(const std::string& prefix, Revision since, Waiter& waiter) override {
    for (;;) {
      try {
        return ReadRange(KeyRange::Under(prefix), since, Revision::kNone, waiter);
      } catch (const Refused& refused) {
        if (refused.code() != Code::kOutOfRange) throw;
        waiter.BackOff([] { return "a listing that the store does not compact halfway"; });
      }
    }
  }

  CommitResult Commit(const Transaction& transaction, Waiter& waiter) override {
    transaction.Validate();
    const Json request = gateway::WriteTransaction(transaction, root_);
    std::optional<CommitResult> result;
    try {
      endpoints_.Retry(waiter,
                       [&](Endpoints::Line& line, Waiter& attempt, const Waiter::Subject& subject) {
                         result = CommitOnce(request, line, attempt, subject);
                       });
    } catch (const Refused& refused) {
      if (refused.code() == Code::kNotFound) return {Outcome::kLeaseLost};
      endpoints_.NoteRefusal(refused.what());
      throw;
    } catch (const PermissionDenied& denied) {
      endpoints_.NoteRefusal(denied.what());
      throw;
    }
    if (!result) AwaitRoom(transaction, waiter);
    return result.value_or(CommitResult{Outcome::kUnknown});
  }

  std::unique_ptr<Watch> WatchFrom(const std::string& prefix, Revision first) override {
    return std::make_unique<GatewayWatch>(endpoints_, root_, KeyRange::Under(prefix), first);
  }

  // A grant whose answer is lost leaves an empty lease behind, which expires by itself.
  Lease GrantLease(std::chrono::seconds ttl, Waiter& waiter) override {
    Lease lease;
    Ask(gateway::kGrantPath, {{"TTL", WriteNumber(ttl.count())}}, waiter, [&](const Json& reply) {
      lease = {LeaseId{ReadNumber(reply, "ID")}, std::chrono::seconds(ReadNumber(reply, "TTL"))};
      if (lease.id == LeaseId::kNone) throw wire::ProtocolError("it grants no lease");
    });
    return lease;
  }

  bool RenewLease(LeaseId lease, Waiter& waiter) override {
    bool alive = false;
    Ask(gateway::kRenewPath, {{"ID", WriteNumber(lease)}}, waiter,
        [&](const Json& reply) { alive = ReadNumber(reply.at("result"), "TTL") > 0; });
    return alive;
  }

  void RevokeLease(LeaseId lease, Waiter& waiter) override {
    try {
      Ask(gateway::kRevokePath, {{"ID", WriteNumber(lease)}}, waiter, gateway::ReadRevision);
    } catch (const Refused& refused) {
      if (refused.code() != Code::kNotFound) throw;
    }
  }

  std::optional<DatabaseSize> Size(Waiter& waiter) override {
    if (!is_etcd_) return std::nullopt;
    DatabaseSize size;
    const auto is_space_alarm = [](const Json& error) {
      return error.get<std::string>().find("NOSPACE") != std::string::npos;
    };
    try {
      Ask(gateway::kStatusPath, Json::object(), waiter, [&](const Json& reply) {
        const Json& errors = ReadArray(reply, "errors");
        size.bytes = ReadNumber(reply, "dbSize");
        size.is_full = std::any_of(errors.begin(), errors.end(), is_space_alarm);
      });
    } catch (const PermissionDenied&) {
      return std::nullopt;
    }
    size.quota_bytes = Quota(waiter);
    return size;
  }

  uint64_t connections() const override { return endpoints_.connections(); }
  std::optional<WriteRefusal> last_refusal() const override { return endpoints_.last_refusal(); }

 private:
  // Only /metrics has it, which is long, and it changes only when etcd is restarted.
  uint64_t Quota(Waiter& waiter) {
    constexpr Seconds kKeptFor{10};
    if (Clock::now() < quota_expiry_.load()) return quota_;
    endpoints_.Retry(waiter,
                     [&](Endpoints::Line& line, Waiter& attempt, const Waiter::Subject& subject) {
                       line.http->Send("GET", "/metrics", {}, "", attempt, subject);
                       quota_ = QuotaIn(line.http->ReadBody(attempt, subject));
                     });
    quota_expiry_ = After(Clock::now(), kKeptFor);
    return quota_;
  }

  // The refused write may have been applied, so this asks with one like it that never can be.
  void AwaitRoom(Transaction probe, Waiter& waiter) {
    probe.guards = {{probe.puts.empty() ? "" : probe.puts[0].key, Revision{INT64_MAX}}};
    for (Transaction::Put& put : probe.puts) put = {put.key};
    Ask(gateway::kTransactionPath, gateway::WriteTransaction(probe, root_), waiter,
        gateway::ReadRevision);
  }

  // For requests that do no harm when repeated.
  void Ask(const char* path, const Json& request, Waiter& waiter,
           const std::function<void(const Json&)>& read) {
    endpoints_.Retry(waiter,
                     [&](Endpoints::Line& line, Waiter& attempt, const Waiter::Subject& subject) {
                       endpoints_.Post(line, path, request, attempt, subject);
                       // A renewal's answer is a stream of one line, to which etcd may add another
                       // as it ends it.
                       const std::string body = line.http->ReadBody(attempt, subject);
                       read(gateway::ParseReply(body.substr(0, body.find('\n'))));
                     });
  }

  // Once the request has started to leave, no failure may lead to sending it again. Returns nothing
  // if the store is full.
  std::optional<CommitResult> CommitOnce(const Json& request, Endpoints::Line& line,
                                         Waiter& attempt, const Waiter::Subject& subject) {
    const auto unknown = [&] {
      line.http.reset();
      endpoints_.Leave(line.endpoint);
      return CommitResult{Outcome::kUnknown};
    };
    try {
      endpoints_.Post(line, gateway::kTransactionPath, request, attempt, subject);
      const Json reply = gateway::ParseReply(line.http->ReadBody(attempt, subject));
      return CommitResult{
          reply.value("succeeded", false) ? Outcome::kApplied : Outcome::kGuardFailed,
          gateway::ReadRevision(reply)};
    } catch (const gateway::Full&) {
      return std::nullopt;
    } catch (const Disconnected&) {
      return unknown();
    } catch (const Timeout&) {
      return unknown();
    }
  }

  std::optional<Entry> ReadKey(const std::string& key, Revision at, Waiter& waiter) {
    Listing listing = ReadRange(KeyRange::Only(key), Revision::kNone, at, waiter);
    if (listing.entries.empty()) return std::nullopt;
    return std::move(listing.entries[0]);
  }

  // In pages, all at one revision: `at`, or else that of the first page.
  Listing ReadRange(KeyRange range, Revision since, Revision at, Waiter& waiter) {
    constexpr int kPageEntries = 128;  // Of the largest size, these fit in one response.
    Listing listing = {.revision = at};
    for (bool more = true; more;) {
      Json request = gateway::WriteRange(range, root_);
      request["limit"] = WriteNumber(kPageEntries);
      request["revision"] = WriteNumber(listing.revision);
      if (since != Revision::kNone) request["min_mod_revision"] = WriteNumber(After(since));
      Ask(gateway::kRangePath, request, waiter, [&](const Json& reply) {
        const Revision current = gateway::ReadRevision(reply);
        if (listing.revision == Revision::kNone) {
          listing.key_count = ReadNumber(reply, "count");
          listing.revision = current;
        }
        const Json& page = ReadArray(reply, "kvs");
        for (const Json& entry : page) listing.entries.push_back(gateway::ReadEntry(entry, root_));
        more = reply.value("more", false) && !page.empty();
      });
      if (more) range.first = listing.entries.back().key + '\0';
    }
    return listing;
  }

  const std::string root_;
  const bool is_etcd_;
  Endpoints endpoints_;
  std::atomic<uint64_t> quota_ = 0;
  std::atomic<Clock::time_point> quota_expiry_{};
};

}  // namespace

std::unique_ptr<StoreClient> ConnectToStore(const StoreAddress& address, Seconds request_timeout,
                                            const Credentials& credentials) {
  return std::make_unique<GatewayStore>(address, request_timeout, credentials);
}

}  // namespace gradwell
