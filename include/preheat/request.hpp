// Describing what to compile or link.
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

/// The kind of code that a request produces.
enum class Emit : std::uint8_t {
  cubin,    ///< Machine code for one target.
  ptx,      ///< PTX. For a link, this is the PTX after link-time optimisation.
  ltoir,    ///< LTO-IR, which cannot be launched until it is linked.
  library,  ///< A shared library, which only nvcc can build. Load it with `Library`.
  fatbin,   ///< Code for each of several targets, in one file.
};

/// The compiler that gets a request's source.
enum class Backend : std::uint8_t {
  nvrtc,      ///< NVRTC, which compiles only device code, and can use precompiled headers.
  nvcc,       ///< nvcc, which also accepts sources with host code.
  automatic,  ///< NVRTC, unless the source or a flag needs nvcc. Spelled "auto" in text.
};

/// Returns the enumerator's name, such as "cubin".
std::string_view to_string(Emit emit);

/// The options of the compiler and the linker. Anything that has no field here goes in `flags` or `link_flags`.
struct Options {
  /// The target, such as "sm_90", "sm_90a" or "sm_100f". Empty or "native" means the current GPU. A fatbin takes a list
  /// with commas between, in which "compute_90" asks for PTX, and "9.0+PTX" for both a cubin and PTX.
  std::string arch{};
  /// The macros to define, each with its value (`-D`).
  std::map<std::string, std::string> defines{};
  /// The directories to search for headers (`-I`). Relative ones start from `Request::directory`.
  std::vector<std::filesystem::path> include_dirs{};
  int std = 17;                ///< The C++ standard, such as 17 or 20 (`-std`).
  bool debug = false;          ///< Generates debug information for device code (`-G`).
  bool line_info = false;      ///< Generates line numbers for profilers (`-lineinfo`).
  bool fast_math = false;      ///< Allows faster, less exact arithmetic (`--use_fast_math`).
  bool relocatable = false;    ///< Generates relocatable device code (`-rdc`).
  bool default_device = true;  ///< Treats functions with no execution space as `__device__` functions.
  /// The most registers that a thread may use (`--maxrregcount`).
  std::optional<int> max_registers{};
  /// More flags, spelled as for NVRTC or for nvcc. They come after all others.
  std::vector<std::string> flags{};
  /// Compiles each source to LTO-IR, and optimises them all together in a link.
  bool lto = false;
  /// More flags for nvJitLink, which come after all others. If there are any, even a lone source is linked.
  std::vector<std::string> link_flags{};
  /// Makes `int64_t` mean `long` under NVRTC, as it does under nvcc. Otherwise it is `long long`.
  bool long_int64 = false;
};

/// A file to link, held in memory. It may be CUDA C++, LTO-IR, PTX, a cubin, a fatbin, an object file or an archive;
/// the kind is recognised from its content, not its name.
struct Input {
  std::string name{};   ///< The name that diagnostics use for it.
  std::string bytes{};  ///< The content.

  /// Reads a file. Throws an `Error` if it cannot be read.
  static Input from_file(const std::filesystem::path& path);
};

/// One compile or link, as a plain value. Pass it to a `Compiler`, or to a `Program` as the pattern for its kernels.
struct Request {
  /// The CUDA C++ to compile, or anything else that an `Input` may be. It may be empty if there are `inputs`.
  std::string source{};
  /// The source's name in diagnostics. Quoted includes are looked for in its directory.
  std::string name = "kernel.cu";
  /// In-memory headers. Each key is the name as `#include` spells it, and each value is the header's text.
  std::map<std::string, std::string> headers{};
  /// The kernels to instantiate, such as "merge_sort<float, 4>", and the static or template variables to look up
  /// later, such as "&table<int>". Ask for each by the same spelling. Other variables need not be listed.
  std::vector<std::string> kernels{};
  Options options{};        ///< The target, the macros and the other options.
  Emit emit = Emit::cubin;  ///< The kind of code to produce.
  /// The directory that relative paths start from. Empty means the working directory when the request is submitted.
  std::filesystem::path directory{};
  /// Says that more sources will start with the same includes, so that their precompiled header is worth creating and
  /// keeping from this first compile on.
  bool reuse_preamble = false;
  /// Overrides `Settings::timeout` for this request. Time in the queue does not count.
  std::optional<Seconds> timeout{};
  /// The files to link the source with. Those that are CUDA C++ get the same options and in-memory headers.
  std::vector<Input> inputs{};
  /// Integer constant expressions, such as "sizeof(Storage)", to evaluate at the end of the source. Read their values
  /// with `Artifact::fact`.
  std::vector<std::string> facts{};
  Backend backend = Backend::automatic;  ///< The compiler to use.
  /// For code generators, such as `Bundle`; other callers leave it empty. Each key is the SHA-256, in lower-case
  /// hexadecimal, of a generated source or header in this request, and its value describes what the text was generated
  /// from. Packs identify the text by that description, so they still serve after the generator's output has changed.
  std::map<std::string, std::string> generated{};

  /// Returns a request whose `source` and `name` are those of a file. Throws an `Error` if it cannot be read.
  static Request from_file(const std::filesystem::path& path);
};

}  // namespace preheat
