#include "capi/boundary.h"

#include <exception>
#include <new>

namespace gradwell::capi {
namespace {

struct Failure {
  gw_status status = GW_OK;
  std::string message;
  std::exception_ptr exception;
};

thread_local Failure last_failure;

// An action's own verdict, where no call of the library's explains it.
class ActionFailed : public Error {
 public:
  explicit ActionFailed(gw_status status) : Error("the action failed"), status_(status) {}

  gw_status status() const { return status_; }

 private:
  gw_status status_;
};

template <class E>
bool Is(const std::exception& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

gw_status StatusOf(const std::exception& error) {
  if (const auto* failed = dynamic_cast<const ActionFailed*>(&error)) return failed->status();
  if (Is<InvalidArgument>(error)) return GW_INVALID_ARGUMENT;
  if (Is<Timeout>(error)) return GW_TIMEOUT;
  if (Is<DataLoss>(error)) return GW_DATA_LOSS;
  if (Is<ResourceExhausted>(error) || Is<std::bad_alloc>(error)) return GW_RESOURCE_EXHAUSTED;
  return Is<PermissionDenied>(error) ? GW_PERMISSION_DENIED : GW_ERROR;
}

}  // namespace

gw_status Guarded(const std::function<void()>& body) noexcept {
  try {
    body();
    return GW_OK;
  } catch (const std::exception& error) {
    last_failure = {StatusOf(error), error.what(), std::current_exception()};
    return last_failure.status;
  }
}

// An election must see the very exception, to tell if its trainer was only replaced.
std::function<void()> Throwing(gw_action action, void* context) {
  if (action == nullptr) return {};
  return [action, context] {
    last_failure.exception = nullptr;
    const gw_status status = action(context);
    if (status == GW_OK) return;
    if (last_failure.exception && last_failure.status == status) {
      std::rethrow_exception(last_failure.exception);
    }
    throw ActionFailed(status);
  };
}

std::vector<std::string> ListOf(const char* const* texts) {
  std::vector<std::string> list;
  for (; texts != nullptr && *texts != nullptr; ++texts) list.emplace_back(*texts);
  return list;
}

}  // namespace gradwell::capi

const char* gw_last_error() { return gradwell::capi::last_failure.message.c_str(); }
