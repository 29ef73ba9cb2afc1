#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// An NVRTC that is loaded in this process. What a release can do is learned from the symbols that it has.
class NvrtcCalls {
 public:
  /// Gives the function of that name, or null.
  using Find = std::function<void*(const std::string&)>;
  /// `path` is for errors.
  NvrtcCalls(const std::string& path, const Find& find);

  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] std::vector<int> capabilities() const;
  [[nodiscard]] bool has_pch() const { return has_pch_; }
  [[nodiscard]] bool set_heap_size(std::size_t bytes) const;

  /// Compiles `task` with `extra_flags` added. Of a creation, it fills in only what NVRTC itself reports.
  [[nodiscard]] Reply compile(const Task& task, const std::vector<std::string>& extra_flags) const;

 private:
  // Declared here, so that building preheat needs no particular release's header.
  using Program = struct NvrtcProgram*;
  struct Output {
    int (*size)(Program, std::size_t*) = nullptr;
    int (*get)(Program, char*) = nullptr;
  };

  void collect(Program program, const Task& task, Reply& reply) const;
  static std::string fetch(Program program, const Output& output);

  int version_ = 0;
  bool has_pch_ = false;

  const char* (*error_string_)(int) = nullptr;
  int (*count_archs_)(int*) = nullptr;
  int (*list_archs_)(int*) = nullptr;
  int (*create_)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  int (*add_expression_)(Program, const char*) = nullptr;
  int (*compile_)(Program, int, const char* const*) = nullptr;
  int (*lowered_name_)(Program, const char*, const char**) = nullptr;
  int (*set_heap_size_)(std::size_t) = nullptr;
  int (*heap_required_)(Program, std::size_t*) = nullptr;
  int (*create_status_)(Program) = nullptr;
  Output log_;
  Output cubin_;
  Output ptx_;
  Output ltoir_;
};

}  // namespace preheat
