// The sequence of nvJitLink API calls that turns a `Task` into a `Reply`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Loads nvJitLink at run time and links with it. Only workers do this, because the library can crash on bad input.
class NvJitLink {
 public:
  /// Throws if the library cannot be loaded or lacks a required function.
  explicit NvJitLink(const std::string& path);

  [[nodiscard]] int version() const { return version_; }
  /// Links `task.inputs` to a cubin, or with LTO to PTX. The reply's log holds both of nvJitLink's logs and whatever it
  /// printed to standard error. A status of 0 does not prove success; see compile/link/verdict.hpp.
  [[nodiscard]] Reply link(const Task& task) const;

 private:
  using Handle = struct LinkerState*;
  /// A pair of functions such as nvJitLinkGetLinkedCubinSize and nvJitLinkGetLinkedCubin.
  struct Output {
    int (*size)(Handle, std::size_t*) = nullptr;
    int (*get)(Handle, char*) = nullptr;
  };

  static std::string fetch(Handle handle, const Output& output, bool is_text);

  int version_ = 0;
  int (*create_)(Handle*, std::uint32_t, const char**) = nullptr;
  int (*destroy_)(Handle*) = nullptr;
  int (*add_)(Handle, int, const void*, std::size_t, const char*) = nullptr;
  int (*complete_)(Handle) = nullptr;
  Output errors_;
  Output notes_;
  Output cubin_;
  Output ptx_;
};

}  // namespace preheat
