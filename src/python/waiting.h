// Running the library with the GIL released. Whatever may wait goes through here, destructors too.
#pragma once

#include <nanobind/nanobind.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace gradwell::python {

namespace nb = nanobind;

// For ClientOptions::check_interrupt. Inside WithoutGil(), it runs Python's signal handlers, and
// ends the call with what they raise.
void CheckSignals();

// The work must not touch Python's objects. Its WarnCaller() messages become Python's warnings.
void RunWithoutGil(const std::function<void()>& work);

template <class Work>
auto WithoutGil(const Work& work) {
  using Result = std::invoke_result_t<Work>;
  if constexpr (std::is_void_v<Result>) {
    RunWithoutGil(std::cref(work));
  } else {
    std::optional<Result> result;
    RunWithoutGil([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

// Inside WithoutGil(), for work that calls Python. What that raises ends the call.
void WithGil(const std::function<void()>& work);

// WithoutGil() for work that cannot fail. It leaves an exception that is on its way as it is.
void TidyWithoutGil(const std::function<void()>& work);

// What a Python object holds of the library, which may be the last handle of a client.
template <class T>
class Held {
 public:
  template <std::invocable Make>
  explicit Held(const Make& make)
      : value_(WithoutGil([&] { return std::unique_ptr<T>(new T(make())); })) {}
  Held(Held&&) noexcept = default;
  Held& operator=(Held&&) = delete;
  ~Held() {
    if (value_) TidyWithoutGil([this] { value_.reset(); });
  }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_.get(); }

 private:
  std::unique_ptr<T> value_;
};

}  // namespace gradwell::python
