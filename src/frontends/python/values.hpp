// The dataclasses of preheat/_values.py, to the library's structs and back.
#pragma once

#include "frontends/python/binding.hpp"

namespace preheat::python {

Request read_request(nb::handle request);
Settings read_settings(nb::handle settings);
nb::object to_python(const Request& request);
nb::object to_python(const Settings& settings);

/// In these, `what` names the value in errors.
std::filesystem::path read_path(nb::handle path, std::string_view what);
std::map<std::string, std::string> read_defines(nb::handle defines, std::string_view what);
/// An int, or one to three of them.
Dim3 read_extents(nb::handle value, std::string_view what);
/// Of a `str`, or of anything that holds bytes.
std::string read_bytes(nb::handle value, std::string_view what);

/// A `preheat.Compiler`, or the shared one for None.
Compiler read_compiler(nb::handle compiler);

}  // namespace preheat::python
