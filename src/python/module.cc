#include <array>

#include "base/fail.h"
#include "base/log.h"
#include "client/call.h"
#include "client/settings.h"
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

// An integer is hashed as its digits, which is how it stands in a text file.
uint64_t HashOf(nb::handle value, std::string_view salt) {
  if (value.is_none()) return Hash("", salt);
  if (nb::isinstance<nb::bytes>(value)) return Hash(ViewOf(nb::borrow<nb::bytes>(value)), salt);
  if (PyIndex_Check(value.ptr()) != 0 && !nb::isinstance<nb::bool_>(value)) {
    return Hash(nb::str(nb::handle(nb::int_(value))).c_str(), salt);
  }
  Py_ssize_t size = 0;
  const char* text =
      nb::isinstance<nb::str>(value) ? PyUnicode_AsUTF8AndSize(value.ptr(), &size) : nullptr;
  if (text == nullptr) {
    PyErr_Clear();
    Fail("hash takes UTF-8 text, bytes, integers and None, not {}",
         Quoted(nb::repr(value).c_str()));
  }
  return Hash({text, static_cast<size_t>(size)}, salt);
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
  module.def("set_log_level", SetLogLevelNamed);
  module.def("log_level", [] { return std::string(LogLevelName(GetLogLevel())); });
  module.def("check_optimizer", [](const SettingList& settings) { ReadOptimizer(settings); });
  module.def("check_schedule", [](const std::string& text) { ReadSchedule(text); });
  BindFiles(module);
  BindClient(module);
  BindDatasets(module);
  BindParameters(module);
  BindModels(module);
}
