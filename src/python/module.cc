#include <cmath>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/log.h"
#include "calls/call.h"
#include "client/settings.h"
#include "net/credentials.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

template <class E>
bool Is(const std::exception& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

const char* ClassOf(const std::exception& error) {
  if (Is<InvalidArgument>(error)) return "InvalidArgument";
  if (Is<Timeout>(error)) return "Timeout";
  if (Is<DataLoss>(error)) return "DataLoss";
  if (Is<ResourceExhausted>(error) || Is<std::bad_alloc>(error)) return "ResourceExhausted";
  if (Is<PermissionDenied>(error)) return "PermissionDenied";
  return Is<Superseded>(error) ? "Superseded" : "Error";
}

void Translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    const nb::object type = nb::module_::import_("gradwell._errors").attr(ClassOf(error));
    PyErr_SetObject(type.ptr(), MessageOf(error.what()).ptr());
  }
}

[[noreturn]] void FailToHash(nb::handle value) {
  PyErr_Clear();
  Fail("hash takes UTF-8 text, bytes, whole numbers, None and NaN, not {}",
       Quoted(nb::repr(value).c_str()));
}

// A whole number is hashed as its digits, which is how it stands in a text file. Floats come from
// columns of those that have gaps.
uint64_t HashOf(nb::handle value, std::string_view salt) {
  if (nb::isinstance<nb::str>(value)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
    if (text == nullptr) FailToHash(value);
    return Hash({text, static_cast<size_t>(size)}, salt);
  }
  if (value.is_none()) return Hash("", salt);
  if (nb::isinstance<nb::bytes>(value)) return Hash(ViewOf(nb::borrow<nb::bytes>(value)), salt);
  if (nb::isinstance<nb::float_>(value)) {
    const double number = PyFloat_AsDouble(value.ptr());
    if (std::isnan(number)) return Hash("", salt);
    if (std::abs(number) > 0x1p53 || std::trunc(number) != number) FailToHash(value);
    return Hash(std::to_string(static_cast<int64_t>(number)), salt);
  }
  const nb::object whole = nb::steal(PyNumber_Index(value.ptr()));
  if (!whole.is_valid() || nb::isinstance<nb::bool_>(value)) FailToHash(value);
  return Hash(nb::str(whole).c_str(), salt);
}

NumpyArray HashAll(const nb::tuple& values, const std::string& salt) {
  std::vector<int64_t> ids;
  ids.reserve(values.size());
  for (const nb::handle value : values) ids.push_back(static_cast<int64_t>(HashOf(value, salt)));
  return ArrayOf(std::move(ids));
}

void SetLogLevelNamed(const std::string& name) {
  for (const LogLevel level :
       {LogLevel::kDebug, LogLevel::kInfo, LogLevel::kWarning, LogLevel::kError}) {
    if (LogLevelName(level) == name) return SetLogLevel(level);
  }
  Fail("the log level is debug, info, warning or error, not {}", Quoted(name));
}

}  // namespace
}  // namespace gradwell::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro's.
  using namespace gradwell;
  using namespace gradwell::python;
  nb::set_leak_warnings(false);  // A daemon thread keeps its objects past the end.
  nb::register_exception_translator(Translate);

  module.attr("version") = GRADWELL_VERSION;
  module.def("hash", HashAll);
  module.def("checksum", [](nb::handle array) {
    Loans loans;
    return Checksum().Add(loans.Read(array).bytes()).value();
  });
  module.def("set_log_level", SetLogLevelNamed);
  module.def("log_level", [] { return std::string(LogLevelName(GetLogLevel())); });
  module.def("link_fragment", [] { return Credentials::Inherited().token.LinkFragment(); });
  module.def("check_optimizer", [](const SettingList& settings) { ReadOptimizer(settings); });
  module.def("check_schedule", [](const std::string& text) { ReadSchedule(text); });
  BindFiles(module);
  BindClient(module);
  BindElections(module);
  BindManifests(module);
  BindDatasets(module);
  BindOpening(module);
  BindLoops(module);
  BindLookups(module);
  BindPooling(module);
  BindParameters(module);
  BindModels(module);
}
