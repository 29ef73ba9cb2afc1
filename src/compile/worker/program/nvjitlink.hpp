#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// nvJitLink, loaded at run time.
class NvJitLink {
 public:
  explicit NvJitLink(const std::string& path);

  [[nodiscard]] int version() const { return version_; }
  /// Links to a cubin, or with LTO to PTX. The log has all that the library said, on standard error too.
  [[nodiscard]] Reply link(const Task& task) const;

 private:
  using Handle = struct LinkerState*;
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
