// What etcd answers, and what the embedded store is asked.
#include "fuzz/target.h"
#include "gradwell/error.h"
#include "store/gateway_json.h"

namespace gradwell::fuzz {
namespace {

void ParseReply(std::string_view input) {
  using gateway::Json;
  const std::string root = "/r/";
  try {
    const Json reply = Json::parse(input);
    if (gateway::ReadFailure(reply)) return;
    if (reply.contains("success")) return gateway::ReadTransaction(reply).Validate();
    const Json& result = reply.contains("result") ? reply.at("result") : reply;
    gateway::ReadRevision(result);
    gateway::ReadNumber(result, "TTL");
    for (const Json& entry : gateway::ReadArray(result, "kvs")) gateway::ReadEntry(entry, root);
    for (const Json& event : gateway::ReadArray(result, "events")) gateway::ReadEvent(event, root);
  } catch (const Json::exception& error) {
    throw Error(error.what());
  }
}

std::vector<std::string> ReplySeeds() {
  const Entry entry = {"/r/key", "value", Revision{2}, Revision{3}, LeaseId{4}};
  gateway::Json listing = gateway::ReplyAt(Revision{3});
  gateway::Json watched = listing;
  listing["kvs"].push_back(gateway::Json::parse(gateway::EntryText(entry)));
  listing["TTL"] = "5";
  for (const bool deleted : {false, true})
    watched["events"].push_back(gateway::Json::parse(gateway::EventText({entry, deleted})));
  const Transaction transaction = {
      {{"a", Revision{1}}}, {{"b", "c", LeaseId{2}}}, {KeyRange::Under("d")}};
  return {listing.dump(), gateway::Json{{"result", watched}}.dump(),
          gateway::WriteFailure({gateway::Code::kUnavailable, "no leader"}).dump(),
          R"({"error":{"grpc_code":14,"message":"no leader"}})",
          gateway::WriteTransaction(transaction, "/r/").dump()};
}

}  // namespace

Target EtcdReplies() { return {ParseReply, ReplySeeds}; }

}  // namespace gradwell::fuzz
