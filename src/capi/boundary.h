// Where C meets C++: what the handles hold, and how errors become statuses.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "client/settings.h"
#include "gradwell/client.h"
#include "gradwell/gradwell.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names them.
struct gw_client {
  gradwell::Client client;
};

struct gw_parameter {
  std::variant<gradwell::Tensor, gradwell::Table> parameter;
};

struct gw_dataset {
  gradwell::Dataset dataset;
};

struct gw_batch {
  gradwell::Batch batch;
  std::map<std::string, std::vector<std::string>> columns;  // Those that were asked for.
};
// NOLINTEND(readability-identifier-naming)

namespace gradwell::capi {

// Runs the body of a C function, and lets no exception out.
gw_status Guarded(const std::function<void()>& body) noexcept;

// The caller's action as a function that throws what the action failed with.
std::function<void()> Throwing(gw_action action, void* context);

// The rest throw InvalidArgument, naming the argument, if it is NULL.
template <class T>
T& Required(T* pointer, const char* argument) {
  if (pointer == nullptr) Fail("{} must not be NULL", argument);
  return *pointer;
}

inline std::string TextOf(const char* text, const char* argument) {
  return &Required(text, argument);
}

inline const Client& ClientOf(const gw_client* client) { return Required(client, "client").client; }

// An empty one may be NULL.
template <class T>
std::span<T> SpanOf(T* first, size_t count, const char* argument) {
  return {count == 0 ? first : &Required(first, argument), count};
}

// Clears the place for a result, so that it is NULL after an error.
template <class T>
T*& ResultAt(T** place, const char* argument) {
  return Required(place, argument) = nullptr;
}

// NULL is the empty list.
std::vector<std::string> ListOf(const char* const* texts);

}  // namespace gradwell::capi
