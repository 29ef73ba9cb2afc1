// The sequence of NVRTC API calls that turns a `Task` into a `Reply`.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Calls an NVRTC that is already loaded in this process. Its functions are looked up at run time, so that one build of
/// preheat serves every release, and optional features are detected by whether their symbols exist.
class NvrtcCalls {
 public:
  /// Returns the address of the NVRTC function with this name, or null, as `dlsym` does.
  using Find = std::function<void*(const std::string&)>;
  /// Throws if a required function is missing. `path` is used only in that error.
  NvrtcCalls(const std::string& path, const Find& find);

  /// Returns the release in the form of CUDA_VERSION, such as 12090 for 12.9.
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] std::vector<int> capabilities() const;
  [[nodiscard]] bool has_pch() const { return has_pch_; }
  /// Sets the size of the PCH heap, and returns whether that worked. It requires `has_pch()`.
  [[nodiscard]] bool set_heap_size(std::size_t bytes) const;

  /// Compiles `task` with `extra_flags` ahead of its own flags. Of `Reply::creation`, it fills in only the heap sizes.
  [[nodiscard]] Reply compile(const Task& task, const std::vector<std::string>& extra_flags) const;

 private:
  // NVRTC's types are declared here so that building preheat does not need any particular release of nvrtc.h.
  using Program = struct NvrtcProgram*;
  /// A pair of functions such as nvrtcGetPTXSize and nvrtcGetPTX.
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
