// What the drop-in must know of a command line of nvcc without running nvcc, since a cache hit runs nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/toolchain/options.hpp"
#include "util/file.hpp"

namespace preheat {

struct DependencyFile {
  /// Returns its text, in nvcc's format. `files` starts with the source.
  [[nodiscard]] std::string format(const std::vector<std::string>& files) const;

  std::string path;
  std::string target;
  bool has_system_headers = true;
  bool has_phony_targets = false;
};

struct NvccCommandLine {
  /// `directory` is absolute, and the command's relative paths are relative to it.
  NvccCommandLine(fs::path nvcc, std::vector<std::string> arguments, std::vector<std::string> environment,
                  fs::path directory);

  /// Returns the CUDA installation that holds `bin/nvcc`.
  [[nodiscard]] fs::path toolkit() const { return real_nvcc.parent_path().parent_path(); }
  /// Returns what tells these builds of nvcc's tools and of the host compiler from others.
  [[nodiscard]] std::string toolchain_id() const;

  fs::path nvcc;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  fs::path directory;

  /// Why the command must go to nvcc untouched. If this is set, the members below may not be.
  std::string plain_reason;
  /// Why its result cannot be cached, though its steps can be run here.
  std::string uncacheable_reason;

  fs::path real_nvcc;      ///< With no symbolic links.
  fs::path host_compiler;  ///< Likewise.
  /// All the flags, with those from files of options and from nvcc's variables in their places.
  std::vector<Flag> flags;
  std::vector<std::string> sources;
  std::string output;  ///< It is empty if only nvcc knows.
  std::optional<DependencyFile> dependency_file;
  bool keeps_files = false;
  bool has_debug_information = false;
  bool maps_paths = false;  ///< GCC rewrites the paths that it puts into the code, so they cannot be searched for.
  bool may_make_lto_ir = false;
  bool has_device_lines = false;  ///< ptxas then copies the sizes and times of the files into its line tables.
  /// A flag for the host compiler may have it read or write files of its own.
  bool has_unusual_host_flag = false;

 private:
  void add_flags(const std::vector<std::string>& words, int depth);
  void judge(const Flag& flag);
  void judge_host_flags();
  void find_output();
  void find_tools();
};

bool is_elf_file(const fs::path& path);

}  // namespace preheat
