#include "store/gateway_json.h"

#include <openssl/evp.h>

#include "base/fail.h"
#include "base/ids.h"
#include "base/parse.h"
#include "wire/frame.h"

namespace gradwell::gateway {
namespace {

std::string WriteBytes(std::string_view bytes) {
  std::string text(DivideUp(bytes.size(), 3) * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()),
                  reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  return text;
}

std::string ReadBytes(const Json& object, const char* field) {
  const std::string text = object.value(field, "");
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<uint8_t*>(bytes.data()),
                      reinterpret_cast<const uint8_t*>(text.data()), static_cast<int>(text.size()));
  // OpenSSL counts the padding as bytes.
  const int padding = text.ends_with("==") ? 2 : static_cast<int>(text.ends_with('='));
  if (size < padding) Fail<wire::ProtocolError>("its field {} is not base64", field);
  bytes.resize(static_cast<size_t>(size - padding));
  return bytes;
}

}  // namespace

int64_t ReadNumber(const Json& object, const char* field) {
  const std::optional<int64_t> number = ParseWhole<int64_t>(object.value(field, "0"));
  if (!number) Fail<wire::ProtocolError>("its field {} is not a number", field);
  return *number;
}

const Json& ReadArray(const Json& object, const char* field) {
  static const Json none = Json::array();
  return object.contains(field) ? object.at(field) : none;
}

Revision ReadRevision(const Json& reply) {
  return Revision{ReadNumber(reply.at("header"), "revision")};
}

Json ReplyAt(Revision revision) { return {{"header", {{"revision", WriteNumber(revision)}}}}; }

KeyRange ReadRange(const Json& object) {
  const std::string key = ReadBytes(object, "key");
  return object.contains("range_end") ? KeyRange{key, ReadBytes(object, "range_end")}
                                      : KeyRange::Only(key);
}

Json WriteRange(const KeyRange& range, const std::string& root) {
  return {{"key", WriteBytes(root + range.first)}, {"range_end", WriteBytes(root + range.end)}};
}

Entry ReadEntry(const Json& object, const std::string& root) {
  const std::string key = ReadBytes(object, "key");
  if (!key.starts_with(root)) Fail<wire::ProtocolError>("it sent the key {}, unasked", Quoted(key));
  return {key.substr(root.size()), ReadBytes(object, "value"),
          Revision{ReadNumber(object, "create_revision")},
          Revision{ReadNumber(object, "mod_revision")}, LeaseId{ReadNumber(object, "lease")}};
}

std::string EntryText(const Entry& entry) {
  return fmt::format(
      R"({{"key":"{}","value":"{}","create_revision":"{}","mod_revision":"{}","lease":"{}"}})",
      WriteBytes(entry.key), WriteBytes(entry.value), Number(entry.created), Number(entry.modified),
      Number(entry.lease));
}

Event ReadEvent(const Json& object, const std::string& root) {
  return {ReadEntry(object.at("kv"), root), object.value("type", "PUT") == "DELETE"};
}

std::string EventText(const Event& event) {
  return fmt::format(R"({{"type":"{}","kv":{}}})", event.deleted ? "DELETE" : "PUT",
                     EntryText(event.entry));
}

Transaction ReadTransaction(const Json& object) {
  Transaction transaction;
  for (const Json& guard : ReadArray(object, "compare")) {
    const bool or_later = guard.at("result") == "GREATER";
    const Revision revision{ReadNumber(guard, "mod_revision")};
    if (guard.at("target") != "MOD" || (!or_later && guard.at("result") != "EQUAL") ||
        (or_later && revision == Revision{INT64_MAX})) {
      throw wire::ProtocolError(
          "only a key's last revision can be compared, and only as equal or greater");
    }
    transaction.guards.push_back(
        {ReadBytes(guard, "key"), or_later ? After(revision) : revision, or_later});
  }
  for (const Json& write : ReadArray(object, "success")) {
    if (write.contains("request_put")) {
      Entry put = ReadEntry(write.at("request_put"), "");
      transaction.puts.push_back({std::move(put.key), std::move(put.value), put.lease});
    } else {
      transaction.deletes.push_back(ReadRange(write.at("request_delete_range")));
    }
  }
  return transaction;
}

Json WriteTransaction(const Transaction& transaction, const std::string& root) {
  Json guards = Json::array();
  for (const auto& [key, modified, or_later] : transaction.guards) {
    guards.push_back({{"key", WriteBytes(root + key)},
                      {"target", "MOD"},
                      {"result", or_later ? "GREATER" : "EQUAL"},
                      {"mod_revision", WriteNumber(Number(modified) - (or_later ? 1 : 0))}});
  }
  Json writes = Json::array();
  for (const auto& [key, value, lease] : transaction.puts) {
    const Json put = {{"key", WriteBytes(root + key)},
                      {"value", WriteBytes(value)},
                      {"lease", WriteNumber(lease)}};
    writes.push_back({{"request_put", put}});
  }
  for (const KeyRange& range : transaction.deletes) {
    writes.push_back({{"request_delete_range", WriteRange(range, root)}});
  }
  return {{"compare", std::move(guards)}, {"success", std::move(writes)}};
}

std::optional<Failure> ReadFailure(const Json& reply) {
  const bool nested = reply.contains("error") && reply.at("error").is_object();
  const Json& error = nested ? reply.at("error") : reply;
  for (const char* field : {"grpc_code", "code"}) {
    if (error.contains(field))
      return Failure{error.at(field).get<Code>(), error.value("message", "")};
  }
  return std::nullopt;
}

Json WriteFailure(const Failure& failure) {
  return {{"code", failure.code}, {"message", failure.message}};
}

}  // namespace gradwell::gateway
