#include "cache/keys/header_set.hpp"

#include <unistd.h>

#include <array>
#include <unordered_map>

#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

/// A file that changed more recently than this gets no stamp. The coarsest timestamps in use are 2 seconds apart.
constexpr double racy_window_seconds = 2.5;

/// The same bytes are not enough. If a symbolic link now leads to another file, `#pragma once` may act differently.
bool is_unchanged(const HeaderFile& header, const std::string& path) {
  std::uint64_t stamp = header.stamp;
  if (!has_digest(path, header.digest, stamp)) return false;
  return (stamp != 0 && stamp == header.stamp) || !is_relinked(header, path);
}

std::string locate(const std::string& path, const fs::path& directory) {
  return path.starts_with('/') ? path : directory.native() + '/' + path;
}

}  // namespace

std::uint64_t file_stamp(const struct stat& status) {
  if (seconds_since(status.st_ctim) < racy_window_seconds) return 0;
  const std::array<std::int64_t, 7> fields{static_cast<std::int64_t>(status.st_dev),
                                           static_cast<std::int64_t>(status.st_ino),
                                           status.st_size,
                                           status.st_mtim.tv_sec,
                                           status.st_mtim.tv_nsec,
                                           status.st_ctim.tv_sec,
                                           status.st_ctim.tv_nsec};
  return checksum({reinterpret_cast<const char*>(fields.data()), sizeof fields});
}

bool has_digest(const std::string& path, std::string_view expected, std::uint64_t& stamp) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  // The stamp is taken before the read, so that an edit during or after the read invalidates it.
  const std::uint64_t current_stamp = file_stamp(status);
  if (stamp != 0 && stamp == current_stamp) return true;
  try {
    if (digest(read_file(path, limits::source_bytes)) != expected) return false;
  } catch (const Error&) {
    return false;
  }
  stamp = current_stamp;
  return true;
}

bool is_readable_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && ::access(path.c_str(), R_OK) == 0;
}

FileIdentity identity_at(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? FileIdentity{status.st_dev, status.st_ino} : FileIdentity{};
}

std::uint64_t gcc_identity_of(std::string_view digest, const struct stat& status) {
  return checksum(fmt::format("{} {}", digest, status.st_mtime));
}

bool is_relinked(const HeaderFile& header, const std::string& path) {
  std::error_code ignored;
  return checksum(fs::canonical(path, ignored).native()) != header.real_path_checksum;
}

std::string TwinLabels::label_of(const HeaderFile& header, const FileIdentity& file) {
  std::string label = std::to_string(files_.emplace(file, files_.size() + 1).first->second);
  if (header.gcc_identity == 0) return label;
  return fmt::format("{}.{}", label, gcc_files_.emplace(header.gcc_identity, gcc_files_.size() + 1).first->second);
}

bool Twins::Pairing::add(std::string_view number, const FileIdentity& file) {
  return files.emplace(number, file).first->second == file && numbers.emplace(file, number).first->second == number;
}

bool Twins::agree(std::string_view label, std::string_view digest, const std::string& path) {
  struct stat status{};
  const std::size_t dot = label.find('.');
  if (::stat(path.c_str(), &status) != 0 || !by_inode_.add(label.substr(0, dot), {status.st_dev, status.st_ino}))
    return false;
  return dot == std::string_view::npos ||
         by_gcc_identity_.add(label.substr(dot + 1), {0, gcc_identity_of(digest, status)});
}

bool has_appeared(const std::string& path) { return path.ends_with('/') ? is_folder(path) : is_readable_file(path); }

std::string find_change(const HeaderSet& headers, const fs::path& directory,
                        const std::map<std::string, std::string>& in_memory) {
  for (const auto& [name, expected] : headers.in_memory) {
    const auto found = in_memory.find(name);
    if (found == in_memory.end() || digest(found->second) != expected)
      return "the in-memory header " + name + " changed";
  }
  std::unordered_map<std::string_view, int> copies;
  for (const HeaderFile& header : headers.files) ++copies[header.digest];
  TwinLabels labels;
  Twins twins;
  for (const HeaderFile& header : headers.files) {
    const std::string path = locate(header.path, directory);
    if (!is_unchanged(header, path) ||
        (copies[header.digest] > 1 &&
         !twins.agree(labels.label_of(header, {0, header.identity}), header.digest, path))) {
      return header.path + " changed";
    }
  }
  for (const std::string& path : headers.absent) {
    if (has_appeared(locate(path, directory))) return path + " is new, and would be found first";
  }
  return {};
}

std::string digest_changes(const HeaderSet& headers, const fs::path& directory,
                           const std::map<std::string, std::string>& in_memory) {
  Fields changes;
  for (const auto& header : headers.in_memory) {
    if (const auto found = in_memory.find(header.first); found != in_memory.end())
      changes.add("in memory", digest(found->second));
  }
  const auto add_file = [&](const std::string& path) {
    changes.add("path", path).add("text", is_file(path) ? digest(read_file_or_empty(path)) : "");
  };
  for (const HeaderFile& header : headers.files) {
    if (const std::string path = locate(header.path, directory); !is_unchanged(header, path)) add_file(path);
  }
  for (const std::string& absent : headers.absent) {
    if (const std::string path = locate(absent, directory); is_readable_file(path)) add_file(path);
  }
  return changes.digest();
}

void HeaderSet::add(const HeaderSet& more) {
  files.insert(files.end(), more.files.begin(), more.files.end());
  absent.insert(absent.end(), more.absent.begin(), more.absent.end());
  in_memory.insert(more.in_memory.begin(), more.in_memory.end());
}

}  // namespace preheat
