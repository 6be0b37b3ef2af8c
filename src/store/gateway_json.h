// The JSON of etcd's v3 gateway, in both directions, since the embedded store speaks it too. Bytes
// are base64, 64-bit numbers are strings, and a field with its default value is left out.
//
// Writers put `root` before every key, and readers take it off. Readers throw Json::exception or
// wire::ProtocolError for anything malformed.
#pragma once

#include <string>
#include <string_view>

#include "base/json_library.h"
#include "store/store.h"

namespace gradwell::gateway {

using Json = nlohmann::json;

constexpr const char* kRangePath = "/v3/kv/range";
constexpr const char* kTransactionPath = "/v3/kv/txn";
constexpr const char* kWatchPath = "/v3/watch";
constexpr const char* kGrantPath = "/v3/lease/grant";
constexpr const char* kRenewPath = "/v3/lease/keepalive";
constexpr const char* kRevokePath = "/v3/lease/revoke";
constexpr const char* kStatusPath = "/v3/maintenance/status";
constexpr const char* kLoginPath = "/v3/auth/authenticate";

// gRPC's status codes.
enum class Code {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kOutOfRange = 11,
  kInternal = 13,
  kUnavailable = 14,
  kUnauthenticated = 16,
};

struct Failure {
  Code code;
  std::string message;
};

int64_t ReadNumber(const Json& object, const char* field);
template <class Id>
Json WriteNumber(Id number) {
  return std::to_string(static_cast<int64_t>(number));
}

// An empty array if the field is left out.
const Json& ReadArray(const Json& object, const char* field);

Revision ReadRevision(const Json& reply);
Json ReplyAt(Revision revision);

KeyRange ReadRange(const Json& object);
Json WriteRange(const KeyRange& range, const std::string& root);

Entry ReadEntry(const Json& object, const std::string& root);
// As text, since a large cluster asks for many, and building each as Json would swamp the store.
std::string EntryText(const Entry& entry);

Event ReadEvent(const Json& object, const std::string& root);
std::string EventText(const Event& event);

Transaction ReadTransaction(const Json& object);
Json WriteTransaction(const Transaction& transaction, const std::string& root);

// Knows the shapes of etcd 3.4 to 3.6, for plain replies and for streams.
std::optional<Failure> ReadFailure(const Json& reply);
Json WriteFailure(const Failure& failure);

}  // namespace gradwell::gateway
