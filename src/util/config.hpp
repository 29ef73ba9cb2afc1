#pragma once

#include <string_view>

#include <preheat/settings.hpp>

#include "util/file.hpp"
#include "util/resources.hpp"
#include "util/url.hpp"

namespace preheat {

/// Limits on input, far above real use; docs/settings.md lists them.
namespace limits {
constexpr std::uint64_t source_bytes = 64 << 20;  ///< Of a source, of a header, and of a jobs file.
constexpr std::size_t batch_requests = 100'000;
constexpr std::size_t kernels = 10'000;         ///< In a request; likewise facts, and inputs.
constexpr std::uint64_t input_bytes = 1 << 30;  ///< Of all inputs of a link.
constexpr int jobs = 1024;
constexpr std::uint64_t pch_heap_bytes = std::uint64_t{64} << 30;
constexpr Seconds timeout{7 * 24 * 3600};
constexpr std::size_t expression_bytes = 1 << 16;
constexpr std::size_t graph_depth = 100;  ///< Likewise of an expression's brackets.
constexpr std::size_t graph_nodes = 256;
// A tensor map for each of these fits in the 4 KiB of a kernel's parameters.
constexpr std::size_t graph_inputs = 16;
constexpr std::size_t graph_outputs = 8;
constexpr std::size_t operator_parameters = 64;
constexpr std::size_t operator_rank = 8;     ///< TensorRT's.
constexpr std::size_t operator_terms = 500;  ///< In each text of a spec.
}  // namespace limits

constexpr std::uint64_t default_pch_heap_size = std::uint64_t{1} << 30;

/// The only NVRTC that will do.
struct PinnedNvrtc {
  int release = 0;  ///< 0 for any.
  /// If these are given, nothing is looked for, and there are no headers.
  fs::path library{};
  fs::path builtins{};
};

/// `Settings`, checked, with the environment and the defaults filled in. An empty path means none.
struct Config {
  explicit Config(const Settings& given);
  [[nodiscard]] Settings settings() const;

  Resources resources;
  fs::path cache_dir;
  std::uint64_t cache_size;
  PchMode pch;
  std::uint64_t pch_heap_size;
  int jobs;
  bool shares_machine;  ///< Nobody chose `jobs`, so other processes get their part of the cores.
  Seconds timeout;
  std::uint64_t worker_memory;
  fs::path trace;
  fs::path cuda_root;
  PinnedNvrtc pinned;  ///< No setting gives it.
  fs::path cutlass_root;
  fs::path worker;
  fs::path nvcc;
  fs::path nvdisasm;
  std::function<void(std::string_view)> on_warning;

  bool cache = true;
  std::vector<fs::path> packs;
  PackMode pack_mode = PackMode::automatic;
  std::vector<fs::path> spools;  ///< Where `pack capture` gathers results.
  Url remote;                    ///< With no host for none.
  std::string remote_text;
  std::string remote_token;
  fs::path remote_ca;
  bool remote_read_only = false;
  Seconds remote_timeout{};

 private:
  void choose_stores(const Settings& given);
};

/// What a language binding tells the library of the program that it is part of, once and before any other call.
struct Host {
  std::function<void(std::string_view)> on_warning;  ///< For settings that have none.
  std::vector<fs::path> package_folders;             ///< Where its packages are installed, NVIDIA's wheels among them.
  /// Does work that may block, in a place where the binding cannot prepare for that, such as a destructor.
  std::function<void(const std::function<void()>&)> blocking = [](const auto& work) { work(); };
};
Host& host();

/// The variable by which `pack capture` names its spools, one on each line, to the processes of its command.
constexpr const char* spools_variable = "PREHEAT_CAPTURE_SPOOLS";

// In each, `what` names the setting in errors.
/// Such as "1048576", "512M" or "1.5 GiB"; every unit is a power of 1024.
std::uint64_t parse_size(std::string_view text, std::string_view what);
PchMode parse_pch_mode(std::string_view text, std::string_view what);
PackMode parse_pack_mode(std::string_view text, std::string_view what);
void check_timeout(Seconds timeout, std::string_view what);

/// A heap size that NVRTC takes as it is: a whole number of MiB.
std::uint64_t round_heap_size(std::uint64_t bytes);

}  // namespace preheat
