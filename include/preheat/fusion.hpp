#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <preheat/graph.hpp>
#include <preheat/tuner.hpp>

namespace preheat {

enum class Executor : std::uint8_t {
  hopper,      ///< TMA and WGMMA, on sm_90.
  collective,  ///< A stock CUTLASS GEMM, built by nvcc. It is off unless enabled.
  portable,    ///< Tensor cores on sm_80 and later, with any alignment and strides.
};

std::string_view to_string(Executor executor);

struct FusionOptions {
  std::string arch{};  ///< Empty means the GPU at hand.
  std::vector<Executor> enable{};
  std::vector<Executor> disable{};
  std::optional<Executor> force{};  ///< No other is asked.
  /// Takes the heuristic's place, in whole or in part: "tile=128x256,cluster=2x1,stages=4,group=8".
  std::string schedule{};
  bool fast_accumulation = false;  ///< FP8 products are summed in the tensor cores alone, which keep fewer bits.
};

/// An array, or a number. To ask about a fusion, and not run it, an array needs no data.
using FusionInput = std::variant<ArrayView, double>;

/// What the scheduler makes of some inputs.
struct FusionPlan {
  std::optional<Executor> executor{};         ///< The first that accepts.
  std::string schedule{};                     ///< As `FusionOptions::schedule` takes it.
  std::map<Executor, std::string> reasons{};  ///< Of each that does not accept.
};

/// A line for each executor.
std::string to_string(const FusionPlan& plan);

/// A graph as one kernel. Sizes are run-time values, and a kernel is compiled when it is first needed. Copies share
/// their kernels, and are safe to use from any thread. Keep one alive for as long as a CUDA graph holds its launch.
///
/// `inputs` are in the order of the graph's. Where `outputs` may be left out, they count as contiguous.
class Fusion {
 public:
  explicit Fusion(Graph graph, FusionOptions options = {}, Compiler compiler = Compiler::shared());

  [[nodiscard]] std::vector<ArrayType> output_types(const std::vector<FusionInput>& inputs) const;
  /// An output may be the very array of an elementwise input, and must overlap nothing else.
  void run(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs,
           CUstream_st* stream = nullptr) const;

  /// Asks every executor, and compiles nothing.
  [[nodiscard]] FusionPlan explain(const std::vector<FusionInput>& inputs,
                                   const std::vector<ArrayView>& outputs = {}) const;
  /// The kernel that `run` would launch.
  // NOLINTNEXTLINE(modernize-use-nodiscard): wanted for its effect
  Artifact compile(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs = {}) const;
  /// Every kernel that inputs of these dtypes and layouts can need, whatever their sizes. A `PackCapture` gathers them.
  // NOLINTNEXTLINE(modernize-use-nodiscard): wanted for its effect
  std::vector<Artifact> compile_all(const std::vector<FusionInput>& inputs) const;
  /// Times the schedules, or recalls the winner. From then on, `run` uses it for these sizes. An output may
  /// be an input only with a `reset`.
  // NOLINTNEXTLINE(modernize-use-nodiscard): wanted for its effect
  Tuning tune(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs,
              CUstream_st* stream = nullptr, const TuneOptions& options = {}) const;

  [[nodiscard]] const Graph& graph() const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace preheat
