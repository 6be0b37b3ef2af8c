// The Store that talks to etcd's JSON gateway, or to an embedded store.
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

class GatewayStore : public Store {
 public:
  GatewayStore(const StoreAddress& address, Seconds request_timeout, const Credentials& credentials)
      : root_(address.root), endpoints_(address, request_timeout, credentials) {}

  std::optional<Entry> Get(const std::string& key, Waiter& waiter) override {
    Listing listing = ReadRange(KeyRange::Only(key), Revision::kNone, waiter);
    if (listing.entries.empty()) return std::nullopt;
    return std::move(listing.entries[0]);
  }

  Listing List(const std::string& prefix, Waiter& waiter) override {
    return ListNewer(prefix, Revision::kNone, waiter);
  }

  Listing ListNewer(const std::string& prefix, Revision since, Waiter& waiter) override {
    for (;;) {
      try {
        return ReadRange(KeyRange::Under(prefix), since, waiter);
      } catch (const Refused& refused) {
        if (refused.code() != Code::kOutOfRange) throw;
        waiter.BackOff([] { return "a listing that the store does not compact halfway"; });
      }
    }
  }

  CommitResult Commit(const Transaction& transaction, Waiter& waiter) override {
    transaction.Validate();
    const Json request = gateway::WriteTransaction(transaction, root_);
    CommitResult result;
    try {
      endpoints_.Retry(waiter,
                       [&](Endpoints::Line& line, Waiter& attempt, const Waiter::Subject& subject) {
                         result = CommitOnce(request, line, attempt, subject);
                       });
    } catch (const Refused& refused) {
      if (refused.code() != Code::kNotFound) throw;
      return {Outcome::kLeaseLost};
    }
    return result;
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

 private:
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

  // Once the request has started to leave, no failure may lead to sending it again.
  CommitResult CommitOnce(const Json& request, Endpoints::Line& line, Waiter& attempt,
                          const Waiter::Subject& subject) {
    const auto unknown = [&] {
      line.http.reset();
      endpoints_.Leave(line.endpoint);
      return CommitResult{Outcome::kUnknown};
    };
    try {
      endpoints_.Post(line, gateway::kTransactionPath, request, attempt, subject);
      const Json reply = gateway::ParseReply(line.http->ReadBody(attempt, subject));
      return {reply.value("succeeded", false) ? Outcome::kApplied : Outcome::kGuardFailed,
              gateway::ReadRevision(reply)};
    } catch (const Disconnected&) {
      return unknown();
    } catch (const Timeout&) {
      return unknown();
    }
  }

  // In pages, all at the first one's revision.
  Listing ReadRange(KeyRange range, Revision since, Waiter& waiter) {
    constexpr int kPageEntries = 128;  // Of the largest size, these fit in one response.
    Listing listing;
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
  Endpoints endpoints_;
};

}  // namespace

std::unique_ptr<Store> ConnectToStore(const StoreAddress& address, Seconds request_timeout,
                                      const Credentials& credentials) {
  return std::make_unique<GatewayStore>(address, request_timeout, credentials);
}

}  // namespace gradwell
