#include "compile/worker/program/file_view.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "compile/worker/device_headers.hpp"
#include "compile/worker/program/include_scan.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat {
namespace {

FILE* open_text(std::string_view text) { return ::fmemopen(const_cast<char*>(text.data()), text.size(), "r"); }

/// What the compiler may know of a file: that it is one, and which.
/// - It tells by device and inode whether two paths are one `#pragma once` file, and keeps those numbers in a PCH. Real
///   inodes are reused for other files; a digest of the real path is not.
/// - Times and sizes would reach line tables and internal names, and equal requests would give different bytes.
struct stat status_of(const fs::path& real_path) {
  struct stat status{};
  status.st_mode = S_IFREG | 0444;
  status.st_dev = 1;
  status.st_ino = checksum(real_path.native());
  return status;
}

}  // namespace

FileView::FileView(const Task& task, PchHeap& heap, Checkpoint checkpoint)
    : task_(task), heap_(heap), checkpoint_(std::move(checkpoint)), unseen_(task.watched.begin(), task.watched.end()) {}

FILE* FileView::open(const std::string& path, const char* mode) {
  if (mode[0] != 'r') return open_for_writing(path, mode);
  if (path == task_.pch.path) return heap_.open_pch();
  if (path == checkpoint_header) return open_checkpoint();
  if (path.starts_with("/proc/") || path.starts_with("/sys/")) return std::fopen(path.c_str(), mode);
  const File& file = header(path);
  if (contains(mode, "b")) return std::fopen(path.c_str(), mode);  // Recorded, but not text to decode.
  if (task_.stop_at_watched && !seen_.watched_found.empty()) return stop();
  errno = file.error;
  return file.error == 0 ? open_text(file.text) : nullptr;
}

int FileView::stat(const std::string& path, struct stat& status) {
  was_asked_ = true;
  if (path == task_.pch.path && task_.pch_action == PchAction::use) return heap_.stat_pch(status);
  if (path == task_.pch.path || PchHeap::is_scratch(path)) return ::stat(path.c_str(), &status);
  if (is_spelling_of(path, task_.name)) {
    std::error_code ignored;
    status = shown_status(fs::weakly_canonical(fs::path(task_.directory) / path, ignored));
    return 0;
  }
  if (!note_if_in_memory(path)) {
    const File& file = header(path);
    status = file.status;
    if (file.error == 0 || (!path.starts_with(virtual_root) && S_ISDIR(status.st_mode))) return 0;
  }
  errno = ENOENT;
  return -1;
}

const FileView::File& FileView::header(const std::string& path) {
  auto [found, is_new] = files_.try_emplace(path);
  if (is_new) found->second = path.starts_with(virtual_root) ? virtual_header(path) : read_header(path);
  return found->second;
}

FileView::File FileView::read_header(const std::string& path) {
  File file;
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd || ::fstat(fd.get(), &file.status) != 0) {
    file.error = errno;
  } else if (!S_ISREG(file.status.st_mode)) {
    file.error = ENOENT;
  }
  if (file.error != 0) {
    if (!is_own_directory(path, file.status)) headers_.absent.push_back(path);
    return file;
  }
  // The stamp is from before the read: an edit after it changes the stamp, and the digest then decides.
  HeaderFile record{path, {}, file_stamp(file.status)};
  try {
    file.text = read_all(fd, limits::source_bytes, path);
    record.digest = digest(file.text);
    if (!task_.verbatim) file.text = decode_text(std::move(file.text), path);
  } catch (const Error& error) {
    file.text = "#error " + error.message() + "\n";
  }
  std::error_code ignored;
  const fs::path real_path = fs::read_symlink(fmt::format("/proc/self/fd/{}", fd.get()), ignored);
  file.status = shown_status(real_path.empty() ? fs::weakly_canonical(path, ignored) : real_path);
  record.place = file.status.st_ino;
  headers_.files.push_back(std::move(record));
  search(file.text);
  return file;
}

FileView::File FileView::virtual_header(const std::string& path) {
  const std::string name = fs::path(path.substr(virtual_root.size())).lexically_normal();
  const auto headers = device_headers();
  const auto found = std::ranges::find(headers, name, &DeviceHeader::path);
  File file;
  if (found == headers.end() && path != checkpoint_header) {
    file.error = ENOENT;
    return file;
  }
  if (found != headers.end()) file.text = found->text;
  file.status = status_of(std::string(virtual_root) + name);
  return file;
}

FILE* FileView::open_for_writing(const std::string& path, const char* mode) {
  if (PchHeap::is_scratch(path)) return heap_.open_scratch(mode);
  if (path != task_.pch.path) {
    wrote_files_ = true;
    return std::fopen(path.c_str(), mode);
  }
  return writer_.emplace(path, heap_.address(), heap_.size()).open();
}

FILE* FileView::open_checkpoint() {
  if (std::exchange(seen_.reached_checkpoint, true)) {
    seen_.includes_source = true;
    return stop();
  }
  seen_.headers = headers_;
  const bool spoilt = !seen_.watched_found.empty() || (writer_ && writer_->failed());
  // With no lines of its own, it does not shift the count by which debug information and LTO-IR name lambdas.
  return !spoilt && checkpoint_(writer_.has_value()) ? open_text("") : stop();
}

FILE* FileView::stop() {
  seen_.incomplete = true;
  return open_text("#error stopped\n");
}

struct stat FileView::shown_status(const fs::path& real_path) const {
  struct stat shown = status_of(real_path);
  if (struct stat real{}; task_.verbatim && ::stat(real_path.c_str(), &real) == 0) {
    shown.st_mtim = real.st_mtim;
    shown.st_size = real.st_size;
  }
  return shown;
}

// NVRTC looks at these two, and not in search of a header.
bool FileView::is_own_directory(const std::string& path, const struct stat& status) const {
  std::error_code ignored;
  if (status.st_mode == 0) return is_spelling_of(path, fs::path(task_.name).parent_path());  // It need not exist.
  return S_ISDIR(status.st_mode) &&
         (fs::equivalent(path, ".", ignored) || fs::equivalent(path, fs::path(task_.name).parent_path(), ignored));
}

// Some releases make names absolute first.
bool FileView::is_spelling_of(const std::string& path, const std::string& name) const {
  const fs::path base = task_.directory;
  return path == name || (path.ends_with(fs::path(name).filename().native()) &&
                          (base / path).lexically_normal() == (base / name).lexically_normal());
}

bool FileView::note_if_in_memory(const std::string& path) {
  bool in_memory = is_spelling_of(path, "__nv_nvrtc_builtin_header.h") || is_spelling_of(path, "__nv_name_map");
  for (const auto& [name, text] : task_.headers) {
    // This runs for each path and each of perhaps thousands of names, so most pairs must be told apart at once.
    if (!path.ends_with(std::string_view(name).substr(name.rfind('/') + 1)) || !is_spelling_of(path, name)) continue;
    in_memory = true;
    if (headers_.in_memory.contains(name)) continue;
    headers_.in_memory.emplace(name, digest(text));
    search(text);
  }
  return in_memory && !is_file(path);  // A file of that name may be included by another spelling.
}

void FileView::search(std::string_view text) {
  if (task_.pch_action != PchAction::create || seen_.reached_checkpoint) return;
  seen_.uses_source_name = seen_.uses_source_name || contains(text, "__BASE_FILE__");
  move_named(text, unseen_, seen_.watched_found);
}

void FileView::report(Reply& reply) {
  if (task_.pch_action == PchAction::create && !seen_.reached_checkpoint) seen_.headers = headers_;
  reply.headers = std::move(headers_);
  reply.watched_files = was_asked_;
  reply.wrote_files = wrote_files_;

  Creation& creation = reply.creation;
  creation.incomplete = seen_.incomplete;
  creation.headers = std::move(seen_.headers);
  creation.reached_checkpoint = seen_.reached_checkpoint;
  if (writer_) {
    creation.written = !writer_->failed() && seen_.reached_checkpoint;
    creation.write_failed = !creation.written;
    creation.file.head = writer_->head().value_or(0);
  }
  creation.watched_found = std::move(seen_.watched_found);
  creation.uses_source_name = seen_.uses_source_name;
  creation.includes_source = seen_.includes_source;
}

}  // namespace preheat
