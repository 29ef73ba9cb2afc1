// Converting the dataclasses of preheat/_values.py into the library's structs, and back.
#pragma once

#include "frontends/python/binding.hpp"

namespace preheat::python {

Request read_request(nb::handle request);
Settings read_settings(nb::handle settings);
nb::object to_python(const Request& request);
nb::object to_python(const Settings& settings);

// In these functions, `what` names the value in errors.

std::filesystem::path read_path(nb::handle path, std::string_view what);
std::map<std::string, std::string> read_defines(nb::handle defines, std::string_view what);
/// Reads a grid, block or cluster: an int, or a sequence of one to three.
Dim3 read_extents(nb::handle value, std::string_view what);
/// Reads a `str` as UTF-8, a path, or any object that has the buffer protocol.
std::string read_bytes(nb::handle value, std::string_view what);

/// Reads a `preheat.Compiler`. None means the shared one.
Compiler read_compiler(nb::handle compiler);

}  // namespace preheat::python
