#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "compile/worker/program/pch_heap.hpp"
#include "compile/worker/program/pch_writer.hpp"
#include "compile/worker/protocol.hpp"

namespace preheat {

/// The file system as NVRTC sees it during one task. Each header is read once, so that the bytes that are digested are
/// the bytes that are compiled, and is served as clean UTF-8 unless the task is verbatim. The device headers lie under
/// `virtual_root`.
class FileView {
 public:
  /// Called where the preamble of a creation ends, and told whether its PCH was written. False stops the compile.
  using Checkpoint = std::function<bool(bool written)>;

  FileView(const Task& task, PchHeap& heap, Checkpoint checkpoint);

  FILE* open(const std::string& path, const char* mode);
  int stat(const std::string& path, struct stat& status);

  /// Fills in what was read and missed, and of a creation what was seen on the way to the checkpoint.
  void report(Reply& reply);

 private:
  struct File {
    int error = 0;  ///< Why it is no readable file.
    struct stat status{};
    std::string text;
  };

  const File& header(const std::string& path);
  File read_header(const std::string& path);
  [[nodiscard]] static File virtual_header(const std::string& path);
  FILE* open_for_writing(const std::string& path, const char* mode);
  FILE* open_checkpoint();
  /// A header that ends the compile at once.
  FILE* stop();
  /// `status_of` a file, and for a verbatim task the time and size that it really has.
  [[nodiscard]] struct stat shown_status(const fs::path& real_path) const;
  [[nodiscard]] bool is_own_directory(const std::string& path, const struct stat& status) const;
  [[nodiscard]] bool is_spelling_of(const std::string& path, const std::string& name) const;
  /// Whether `path` is NVRTC's name for something that it holds in memory, and no file's.
  bool note_if_in_memory(const std::string& path);
  void search(std::string_view text);

  const Task& task_;
  PchHeap& heap_;
  Checkpoint checkpoint_;
  bool was_asked_ = false;
  bool wrote_files_ = false;
  HeaderSet headers_;
  std::unordered_map<std::string, File> files_;
  std::set<std::string, std::less<>> unseen_;  ///< What is left of `Task::watched`.
  Creation seen_;
  std::optional<PchWriter> writer_;
};

}  // namespace preheat
