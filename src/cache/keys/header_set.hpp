// Records which headers a compile read or looked for, and checks later whether they are still the same.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "util/file.hpp"

namespace preheat {

/// A header file that the compiler read.
struct HeaderFile {
  std::string path;    ///< This is the compiler's spelling, so it may be relative.
  std::string digest;  ///< This is the digest of the bytes that were read.
  /// The `file_stamp` from just before the file was read. While the file has this stamp, it need not be read again.
  std::uint64_t stamp = 0;
  std::uint64_t real_path_checksum = 0;  ///< The checksum of its path with all symbolic links resolved.
  /// The headers of one compile that were one file to `#pragma once`, as links make them, have the same identity.
  std::uint64_t identity = 0;
  /// The header's `gcc_identity_of` if GCC may have read it, and otherwise 0.
  std::uint64_t gcc_identity = 0;
};

/// Everything that a compile learned from outside its request. While all of it holds, the same request gives the same
/// result. The files that were read are not enough: a new file earlier in the include path would shadow one of them
/// without changing it, so failed lookups are recorded too.
struct HeaderSet {
  void add(const HeaderSet& more);

  std::vector<HeaderFile> files;
  std::vector<std::string> absent;               ///< The paths that were tried and did not exist.
  std::map<std::string, std::string> in_memory;  ///< The digest of each in-memory header that was read, by name.
};

/// Returns a hash of a file's device, inode, size, mtime and ctime. It lets a cache hit check hundreds of headers with
/// `stat` alone. The ctime catches edits that restore the mtime, since a program cannot set it.
///
/// Returns 0, which never matches, for a file that changed in the last few seconds. Timestamps are coarse, so this
/// could happen, which Git calls the "racy" case:
///
///   1. An editor writes the file, and it gets the time T.
///   2. We read the file, and note its digest and its stamp.
///   3. The editor writes other text of the same size within the same tick, so the time is T again.
///   4. The stamp still matches, and we would serve code that was compiled from the old text.
std::uint64_t file_stamp(const struct stat& status);

/// Returns whether a file's bytes have the digest `expected`. The file is not read if it still has `stamp`. If it is
/// read and matches, `stamp` is updated.
bool has_digest(const std::string& path, std::string_view expected, std::uint64_t& stamp);
bool is_readable_file(const std::string& path);
/// Returns the device and inode that a path leads to, by which `#pragma once` knows a file. Both are 0 if there is
/// none.
FileIdentity identity_at(const std::string& path);
/// Returns what GCC's `#pragma once` knows a file by. That is not its inode, but its bytes and the second at which it
/// was last modified, so two copies can be one file to GCC until one of them is touched.
std::uint64_t gcc_identity_of(std::string_view digest, const struct stat& status);
/// Returns whether symbolic links now lead the header's `path` elsewhere than when it was read.
bool is_relinked(const HeaderFile& header, const std::string& path);

/// Gives headers with equal bytes the labels that `Twins` checks. A label numbers the header's file, and after a dot
/// its `gcc_identity`, if it has one. The numbers depend only on the order of the calls, so they hold for any copy of a
/// tree.
class TwinLabels {
 public:
  /// `file` is equal for headers that were links to one file.
  std::string label_of(const HeaderFile& header, const FileIdentity& file);

 private:
  std::map<FileIdentity, std::size_t> files_;
  std::map<std::uint64_t, std::size_t> gcc_files_;
};

/// Checks that headers with equal bytes are still one file where they were, and still apart where they were not.
/// `#pragma once` reads two paths only once if they lead to one file, so equal digests alone do not give an equal
/// result.
class Twins {
 public:
  /// Takes each header in turn, with the label that `TwinLabels` gave it.
  bool agree(std::string_view label, std::string_view digest, const std::string& path);

 private:
  /// Checks that the numbers in labels and the present identities of files correspond one to one.
  struct Pairing {
    bool add(std::string_view number, const FileIdentity& file);

    std::map<std::string, FileIdentity> files;
    std::map<FileIdentity, std::string> numbers;
  };

  Pairing by_inode_;
  Pairing by_gcc_identity_;
};

/// Returns whether something has appeared where a compiler found nothing. A path with a final slash was a directory's.
bool has_appeared(const std::string& path);

/// Describes the first way in which `headers` no longer hold, or returns an empty string if they all do. Relative paths
/// are resolved against `directory`, and `in_memory` holds the request's in-memory headers.
std::string find_change(const HeaderSet& headers, const fs::path& directory,
                        const std::map<std::string, std::string>& in_memory);

/// Returns a digest of the present state of the headers that have changed. It stays the same until one of them changes
/// again, which tells a header that has settled from one that is still being edited.
std::string digest_changes(const HeaderSet& headers, const fs::path& directory,
                           const std::map<std::string, std::string>& in_memory);

}  // namespace preheat
