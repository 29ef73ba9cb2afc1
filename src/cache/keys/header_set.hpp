#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "util/file.hpp"

namespace preheat {

/// A header that the compiler read.
struct HeaderFile {
  std::string path;    ///< As the compiler spelled it, so it may be relative.
  std::string digest;  ///< Of the bytes that it got.
  /// If the file still has this stamp, it need not be read. 0 if it had changed too recently for that to be sure.
  std::uint64_t stamp = 0;
  std::uint64_t place = 0;  ///< A checksum of its real path, by which `#pragma once` knows it.
};

/// All that a compile learned from outside its request. If these agree, so does the result.
struct HeaderSet {
  void add(const HeaderSet& more);

  std::vector<HeaderFile> files;
  std::vector<std::string> absent;               ///< Looked for and not found: a file here would shadow a header.
  std::map<std::string, std::string> in_memory;  ///< The in-memory headers that were read: name to digest.
};

/// A file's device, inode, size, mtime and ctime in one number; 0 if it changed within the last moments, when it could
/// change again and keep them all.
std::uint64_t file_stamp(const struct stat& status);

/// Whether a file's bytes have this digest. It is not read if it still has `stamp`, which is brought up to date.
bool has_digest(const std::string& path, std::string_view expected, std::uint64_t& stamp);
bool is_readable_file(const std::string& path);

/// In words, the first way in which `headers` no longer hold; empty if they all do.
std::string find_change(const HeaderSet& headers, const fs::path& directory,
                        const std::map<std::string, std::string>& in_memory);

/// A digest of how the headers are now, of those that have changed. It is the same until one of them changes again.
std::string digest_changes(const HeaderSet& headers, const fs::path& directory,
                           const std::map<std::string, std::string>& in_memory);

}  // namespace preheat
