// Files that only this user can have written. The compiler trusts a PCH as it trusts its own memory.
#pragma once

#include <optional>
#include <string>

#include "util/file.hpp"

namespace preheat {

/// TMPDIR if it is set, or else /tmp.
fs::path temporary_directory();

/// Makes `directory` if need be. Throws unless it is writable, by this user alone, and on a local file system.
void require_private_directory(const fs::path& directory);

/// Opens a regular file for reading, unless someone else could have written it.
Fd open_private(const fs::path& path);

/// Writes `bytes` behind their checksum.
void write_sealed(const fs::path& path, std::string_view bytes);
/// What `write_sealed` wrote under this very name, or nothing if it is missing, damaged or not private.
std::optional<std::string> read_sealed(const fs::path& path);

}  // namespace preheat
