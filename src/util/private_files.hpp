// Files and directories that only the current user can have written. NVRTC maps a PCH into its heap and follows the
// pointers in it unchecked, so whoever can write a PCH can run code as the user who compiles with it.
#pragma once

#include <optional>
#include <string>

#include "util/file.hpp"

namespace preheat {

/// Returns TMPDIR if it is an absolute path, or else /tmp.
fs::path temporary_directory();

/// Creates `directory` if it is missing. Throws unless this user owns it, nobody else can write to it, and it is on a
/// local file system.
void require_private_directory(const fs::path& directory);

/// Opens a regular file for reading. Returns an empty `Fd` if that fails, or if another user could have written the
/// file.
Fd open_private(const fs::path& path);

/// Atomically writes a private file that holds a checksum line and then `bytes`.
void write_checksummed(const fs::path& path, std::string_view bytes);
/// Returns the bytes that `write_checksummed` wrote under this name, or nothing if the file is missing, damaged or not
/// private.
std::optional<std::string> read_checksummed(const fs::path& path);

}  // namespace preheat
