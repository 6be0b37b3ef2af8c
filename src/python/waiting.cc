#include "python/waiting.h"

#include <unistd.h>

#include <exception>

#include "base/log.h"
#include "python/values.h"

namespace gradwell::python {
namespace {

// The Python exception waits in the thread's state. This is no std::exception, so that the library
// does not take it for a failure of its own.
struct PythonRaised {};

// Set while this thread is inside RunWithoutGil().
thread_local PyThreadState* released = nullptr;

// Before Python 3.14, a daemon thread that asks for the GIL during exit is unwound by force, which
// C++ answers by aborting. So it stops here for good, as it does in later versions.
[[gnu::noinline]] void TakeGil(PyThreadState* state) {
  struct Stop {
    ~Stop() {
      while (!taken) pause();
    }
    bool taken = false;
  } stop;
  PyEval_RestoreThread(state);
  stop.taken = true;
}

}  // namespace

void CheckSignals() {
  PyThreadState* const state = std::exchange(released, nullptr);
  if (state == nullptr) return;
  TakeGil(state);
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  released = PyEval_SaveThread();
  if (raised) throw PythonRaised();
}

void WithGil(const std::function<void()>& work) {
  TakeGil(std::exchange(released, nullptr));
  std::exception_ptr failure;
  try {
    work();
  } catch (nb::python_error& error) {
    error.restore();
    failure = std::make_exception_ptr(PythonRaised());
  } catch (...) {
    failure = std::current_exception();
  }
  released = PyEval_SaveThread();
  if (failure) std::rethrow_exception(failure);
}

void RunWithoutGil(const std::function<void()>& work) {
  const CallerWarnings warnings;
  std::exception_ptr failure;
  released = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  TakeGil(std::exchange(released, nullptr));
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  for (const std::string& message : warnings.messages()) {
    nb::module_::import_("gradwell._errors").attr("warn")(MessageOf(message));
  }
  if (failure) std::rethrow_exception(failure);
}

void TidyWithoutGil(const std::function<void()>& work) {
  PyThreadState* const state = PyEval_SaveThread();
  work();
  TakeGil(state);
}

}  // namespace gradwell::python
