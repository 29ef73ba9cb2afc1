// The library's settings once they are resolved, and the limits on its input. docs/settings.md describes both.
#pragma once

#include <map>
#include <string_view>

#include <preheat/settings.hpp>

#include "util/file.hpp"
#include "util/resources.hpp"
#include "util/url.hpp"

namespace preheat {

/// Limits on input. They lie far above real use, and exist so that absurd input gets an error and does not exhaust
/// memory or the stack.
namespace limits {
constexpr std::uint64_t source_bytes = 64 << 20;  ///< The size of one source, header or jobs file.
constexpr std::size_t batch_requests = 100'000;
constexpr std::size_t kernels = 10'000;         ///< The number of kernels in a request, of facts, and of inputs.
constexpr std::uint64_t input_bytes = 1 << 30;  ///< The size of all inputs of a link together.
constexpr int jobs = 1024;
constexpr std::uint64_t pch_heap_bytes = std::uint64_t{64} << 30;
constexpr Seconds timeout{7 * 24 * 3600};
constexpr std::size_t expression_bytes = 1 << 16;
constexpr std::size_t graph_depth = 100;  ///< The depth of a graph, and of the brackets in an expression.
constexpr std::size_t graph_nodes = 256;
// These two are small enough that a tensor map for every input and output fits in a kernel's 4 KiB of parameters.
constexpr std::size_t graph_inputs = 16;
constexpr std::size_t graph_outputs = 8;
constexpr std::size_t operator_parameters = 64;
constexpr std::size_t operator_rank = 8;     ///< TensorRT allows no more dimensions.
constexpr std::size_t operator_terms = 500;  ///< The number of terms in each text of a spec.
}  // namespace limits

/// NVRTC's own default of 256 MiB is too small for CuTe's headers, and the unused part costs only address space.
constexpr std::uint64_t default_pch_heap_size = std::uint64_t{1} << 30;

/// Restricts a compiler to one NVRTC. The shim uses this to serve a program with the very library that it called,
/// and `Operator::from_cuda` to get PTX that an older driver can load.
struct PinnedNvrtc {
  int release = 0;  ///< The CUDA version, as 1000 * major + 10 * minor. With 0, any release will do.
  /// If these paths are given, no installation is searched for, and the toolchain has no include directories.
  fs::path library{};
  fs::path builtins{};
};

/// The result of resolving `Settings`: each value comes from the caller, or else from its environment variable, or else
/// from the default. The constructor throws if one is out of range, so no other code checks them. An empty path means
/// that none is set.
struct Config {
  explicit Config(const Settings& given);
  /// Returns the resolved values in their public form.
  [[nodiscard]] Settings settings() const;

  Resources resources;
  fs::path cache_dir;
  std::uint64_t cache_size;
  PchMode pch;
  std::uint64_t pch_heap_size;
  int jobs;
  /// True if the user did not set `jobs`. Then the machine's cores are shared with other processes that compile.
  bool shares_machine;
  Seconds timeout;
  std::uint64_t worker_memory;
  fs::path trace;
  fs::path cuda_root;
  PinnedNvrtc pinned;  ///< This is set in code, and has no setting.
  fs::path cutlass_root;
  fs::path worker;
  fs::path nvcc;
  fs::path nvdisasm;
  std::function<void(std::string_view)> on_warning;

  bool cache = true;
  std::vector<fs::path> packs;
  PackMode pack_mode = PackMode::automatic;
  std::vector<fs::path> spools;  ///< The directories in which running `pack capture` commands collect results.
  Url remote;                    ///< Its host is empty if there is no remote cache.
  std::string remote_text;
  std::string remote_token;
  fs::path remote_ca;
  bool remote_read_only = false;
  Seconds remote_timeout{};

 private:
  void resolve_store_settings(const Settings& given);
};

/// Describes the program that the library is part of. A language binding fills it in once, before any other call.
struct Host {
  std::function<void(std::string_view)> on_warning;  ///< The handler that is used if `Settings` has none.
  std::vector<fs::path> package_folders;             ///< The folders of `sys.path` that hold NVIDIA's wheels.
  /// Runs work that may block in a place that the binding cannot wrap, such as a destructor. Python releases the GIL
  /// here.
  std::function<void(const std::function<void()>&)> blocking = [](const auto& work) { work(); };
};
Host& host();

/// Through this environment variable, `pack capture` tells the processes of its command where to leave their results.
/// It holds one directory on each line.
constexpr const char* spools_variable = "PREHEAT_CAPTURE_SPOOLS";

/// Returns the variables whose paths are relative, with those made absolute, for a command that may change its
/// directory. The path of an input stays as it is if there is no such file here, since the command may go to where
/// there is one.
std::map<std::string, std::string> absolute_path_settings();

// The next six functions throw if the value is invalid, and their errors call the setting `what`.

/// Parses a size such as "1048576", "512M" or "1.5 GiB". Every unit is a power of 1024.
std::uint64_t parse_size(std::string_view text, std::string_view what);
PchMode parse_pch_mode(std::string_view text, std::string_view what);
PackMode parse_pack_mode(std::string_view text, std::string_view what);
/// Parses "on", "off", "1", "0" and the like.
bool parse_switch(std::string_view text, std::string_view what);
Seconds parse_seconds(std::string_view text, std::string_view what);
void check_timeout(Seconds timeout, std::string_view what);

/// Rounds up to a whole number of MiB, which is a heap size that NVRTC uses without adjusting it.
std::uint64_t round_heap_size(std::uint64_t bytes);

}  // namespace preheat
