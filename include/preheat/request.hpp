#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/settings.hpp>

namespace preheat {

enum class Emit : std::uint8_t {
  cubin,
  ptx,  ///< Of a link, the link-time-optimised PTX.
  ltoir,
  library,  ///< A shared library, from the nvcc back end.
  fatbin,   ///< The code for each of several targets, in one file.
};

enum class Backend : std::uint8_t {
  nvrtc,
  nvcc,       ///< For sources with host code.
  automatic,  ///< NVRTC, unless the source or a flag needs nvcc. Spelled "auto" in text.
};

std::string_view to_string(Emit emit);

struct Options {
  /// Such as "sm_90", "sm_90a" or "sm_100f". Empty or "native" means the GPU at hand. A fatbin takes a list, in which
  /// "compute_90" asks for PTX and "9.0+PTX" for both kinds of code.
  std::string arch{};
  std::map<std::string, std::string> defines{};
  std::vector<std::filesystem::path> include_dirs{};
  int std = 17;
  bool debug = false;      ///< -G
  bool line_info = false;  ///< -lineinfo
  bool fast_math = false;
  bool relocatable = false;    ///< -rdc
  bool default_device = true;  ///< Functions with no execution space are device functions.
  std::optional<int> max_registers{};
  std::vector<std::string> flags{};  ///< NVRTC's or nvcc's. They come after all others.
  bool lto = false;                  ///< Compile each source to LTO-IR, and optimise them together in a link.
  std::vector<std::string>
      link_flags{};         ///< Passed to nvJitLink after all others. With any, even a lone source is linked.
  bool long_int64 = false;  ///< Under NVRTC, `int64_t` is `long`, as under nvcc, and not `long long`.
};

/// Something to link: CUDA C++, LTO-IR, PTX, a cubin, a fatbin, an object file or an archive. Its content tells which.
struct Input {
  std::string name{};
  std::string bytes{};

  static Input from_file(const std::filesystem::path& path);
};

/// One compile or link, as a plain value.
struct Request {
  std::string source{};  ///< CUDA C++, or anything else that an `Input` may be. A link may have none.
  /// The source's name in diagnostics. Quoted includes are looked for in its directory.
  std::string name = "kernel.cu";
  std::map<std::string, std::string> headers{};  ///< In-memory headers: include name to text.
  /// Kernels to instantiate, such as "merge_sort<float, 4>", and variables, such as "&table<int>".
  std::vector<std::string> kernels{};
  Options options{};
  Emit emit = Emit::cubin;
  /// What relative paths start from. Empty means the working directory when the request is submitted.
  std::filesystem::path directory{};
  /// More sources with this preamble will follow: keep its PCH as one that is in use.
  bool reuse_preamble = false;
  std::optional<Seconds> timeout{};  ///< Replaces `Settings::timeout`. Time in the queue does not count.
  /// What the source is linked with. Those that are sources get the same options and in-memory headers.
  std::vector<Input> inputs{};
  /// Integer constant expressions, such as "sizeof(Storage)", to work out at the end of the source.
  std::vector<std::string> facts{};
  Backend backend = Backend::automatic;
  /// For generators, such as `Bundle`: the SHA-256 of a source or a header that one wrote, in lower-case hexadecimal,
  /// and what it was written from. Packs know the text by that, and so still serve once the generator has changed.
  std::map<std::string, std::string> generated{};

  /// A request with `source` and `name` filled in.
  static Request from_file(const std::filesystem::path& path);
};

}  // namespace preheat
