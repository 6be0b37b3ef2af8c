#include "store/gateway_service.h"

#include <algorithm>

#include "base/fail.h"
#include "store/gateway_json.h"

namespace gradwell::gateway {
namespace {

HttpResponse Success(const Json& reply) { return {200, reply.dump()}; }

HttpResponse Refusal(Code code, const std::string& message) {
  const Json reply = WriteFailure({code, message});
  return {code == Code::kNotFound ? 404U : 400U,
          reply.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

HttpResponse NoSuchLease() { return Refusal(Code::kNotFound, "the lease has ended"); }

// The object's text, with one more field that lists the items.
template <class Item>
std::string WithList(const Json& object, std::string_view field, const std::vector<Item>& items,
                     std::string (*text_of)(const Item&)) {
  std::string text = object.dump();
  text.pop_back();
  text += fmt::format(R"(,"{}":[)", field);
  for (const Item& item : items) text.append(&item == items.data() ? "" : ",") += text_of(item);
  return text += "]}";
}

// There are no past revisions to read further pages from, so the first holds everything.
HttpResponse Range(const MemoryStore& store, const Json& request) {
  Json reply = ReplyAt(store.revision());
  const Listing listing =
      store.List(ReadRange(request), Revision{ReadNumber(request, "min_mod_revision")});
  reply["count"] = WriteNumber(listing.key_count);
  return {200, WithList(reply, "kvs", listing.entries, EntryText)};
}

HttpResponse Commit(MemoryStore& store, const Json& request) {
  const CommitResult result = store.Commit(ReadTransaction(request));
  if (result.outcome == CommitResult::Outcome::kLeaseLost) return NoSuchLease();
  Json reply = ReplyAt(result.revision);
  reply["succeeded"] = result.outcome == CommitResult::Outcome::kApplied;
  return Success(reply);
}

Json LeaseReply(const MemoryStore& store, const Lease& lease) {
  Json reply = ReplyAt(store.revision());
  reply["ID"] = WriteNumber(lease.id);
  reply["TTL"] = WriteNumber(lease.ttl.count());
  return reply;
}

HttpResponse Grant(MemoryStore& store, const Json& request) {
  constexpr std::chrono::seconds kLongest = std::chrono::hours(24 * 365);
  const std::chrono::seconds ttl(ReadNumber(request, "TTL"));
  if (ttl > kLongest) Fail("a lease lasts at most {} s", kLongest.count());
  return Success(LeaseReply(store, store.Grant(ttl)));
}

HttpResponse Route(MemoryStore& store, const std::string& path, const Json& request) {
  if (path == kRangePath) return Range(store, request);
  if (path == kTransactionPath) return Commit(store, request);
  if (path == kGrantPath) return Grant(store, request);
  const LeaseId lease{ReadNumber(request, "ID")};
  if (path == kRenewPath)
    return Success({{"result", LeaseReply(store, store.Renew(lease).value_or(Lease{lease}))}});
  if (path != kRevokePath) Fail("there is nothing at {}", Quoted(path));
  return store.Revoke(lease) ? Success(ReplyAt(store.revision())) : NoSuchLease();
}

std::string Line(const Json& result) { return Json{{"result", result}}.dump(); }

}  // namespace

HttpResponse Respond(MemoryStore& store, const HttpRequest& request) {
  try {
    if (request.method != "POST") Fail("the store takes only POST");
    return Route(store, request.path, Json::parse(request.body));
  } catch (const Error& error) {
    return Refusal(Code::kInvalidArgument, error.what());
  } catch (const Json::exception& error) {
    return Refusal(Code::kInvalidArgument, error.what());
  }
}

ServedWatch::ServedWatch(const HttpRequest& request) {
  const Json body = Json::parse(request.body);
  range_ = ReadRange(body.at("create_request"));
  next_ = Revision{ReadNumber(body.at("create_request"), "start_revision")};
}

std::string ServedWatch::Created(const MemoryStore& store) {
  Json result = ReplyAt(store.revision());
  result["created"] = true;
  return Line(result);
}

std::string ServedWatch::News(const MemoryStore& store) {
  const std::optional<std::vector<Event>> events = store.EventsFrom(next_, range_);
  next_ = std::max(next_, After(store.revision()));
  if (events && events->empty()) return {};
  Json result = ReplyAt(store.revision());
  if (events) return R"({"result":)" + WithList(result, "events", *events, EventText) + "}";
  ended_ = true;
  result["canceled"] = true;
  result["compact_revision"] = WriteNumber(store.revision());
  return Line(result);
}

}  // namespace gradwell::gateway
