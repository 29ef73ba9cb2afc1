// What all parts of the module `preheat._native` share. The package beside it, in preheat/, adds the Python habits.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <string_view>

#include <preheat/preheat.hpp>

#include "util/fail.hpp"

namespace preheat::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_results(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_compiler(nb::module_& module);
void bind_packs(nb::module_& module);
void bind_tuner(nb::module_& module);
void bind_bundle(nb::module_& module);
void bind_fusion(nb::module_& module);
void bind_operator(nb::module_& module);
void bind_shim(nb::module_& module);

/// Sets Python's error to what was thrown, as nanobind would have.
void raise_in_python(const std::exception_ptr& thrown) noexcept;

/// Takes over a new reference; throws what Python has raised if there is none.
inline nb::object own(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Logs and messages quote files, which need not be UTF-8.
inline nb::str to_str(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size
  return nb::borrow<nb::str>(own(PyUnicode_DecodeUTF8(text.data(), size, "backslashreplace")));
}

inline nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }
inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// As `str(value)`. Given an attribute or an item, nanobind's own `str`, `int_` and `bool_` convert nothing.
inline std::string text_of(nb::handle value) { return nb::str(value).c_str(); }

/// Such as "a list", for messages.
inline std::string describe_object(nb::handle value) {
  if (value.is_none()) return "None";
  const std::string name = nb::inst_name(value).c_str();
  return (std::string_view("aeiouAEIOU").find(name[0]) == std::string_view::npos ? "a " : "an ") + name;
}

/// Such as "TypeError: ...", with no traceback.
inline std::string describe_exception(const nb::python_error& error) {
  return fmt::format("{}: {}", nb::inst_name(error.value()).c_str(), text_of(error.value()));
}

}  // namespace preheat::python
