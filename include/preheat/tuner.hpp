// Autotuning: timing the variants of a kernel on the GPU, and remembering the fastest. See docs/tuning.md.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/kernel.hpp>

namespace preheat {

/// One candidate for a `Tuner` to time. Two variants may have the same request, and differ only in how they are
/// launched.
struct Variant {
  std::string name{};  ///< A name that no other variant of the tuner has.
  Request request{};   ///< What to compile. The last of its `kernels` is the one that is launched.
};

/// The measurement of one variant.
struct Trial {
  std::string name{};          ///< The variant's name.
  std::optional<double> ms{};  ///< The median time on the GPU, in milliseconds, or empty if it was skipped.
  std::string reason{};        ///< Why the variant was skipped, or empty if it was timed.

  friend bool operator==(const Trial&, const Trial&) = default;
};

/// The result of `Tuner::tune`.
struct Tuning {
  Kernel kernel;                ///< The fastest variant's kernel.
  std::size_t winner = 0;       ///< The fastest variant's index.
  std::vector<Trial> trials{};  ///< One trial for each variant, in the same order.
  /// Where the stored result was found, or `Origin::compiler` if this call did the timing.
  Origin origin = Origin::compiler;
};

/// The optional arguments of `Tuner::tune`.
struct TuneOptions {
  /// Called before each launch, and not timed. Use it to restore data that the kernel changes in place.
  std::function<void()> reset{};
  /// Called from time to time, on the calling thread, with the number of variants compiled so far.
  std::function<void(std::size_t)> on_progress{};
  std::optional<int> device{};  ///< The device that the launches go to. Empty means the current one.
  bool again = false;           ///< Times the variants even if a winner is stored, and replaces it in the cache.
};

/// Finds the fastest of some variants, once for each model of GPU and each problem. Winners are remembered in the
/// tuner, in the cache directory, and in any pack that is being captured. Copies share what they remember, and are safe
/// to use from any thread.
class Tuner {
 public:
  /// Your function that launches `kernel`, which belongs to the variant with this index. It must launch on the calling
  /// thread. If it throws an `Error`, that variant is skipped. An error of the kind `cancelled`, `toolchain`, `system`
  /// or `pack` says nothing about the variant, so it ends the tuning instead, as does a fault on the GPU.
  using Launch = std::function<void(const Kernel& kernel, std::size_t variant)>;

  /// Creates a tuner, and compiles nothing yet. Throws an `Error` if there is no variant, if two have the same name, or
  /// if one names no kernel.
  explicit Tuner(std::vector<Variant> variants, Compiler compiler = Compiler::shared());

  /// Returns the fastest variant for `problem`, which is any text that tells apart the cases that may have different
  /// winners, such as "n=4096".
  ///
  /// If a winner is stored, only that variant is compiled and `launch` is not called. Otherwise all variants are
  /// compiled in parallel, and each is launched many times; their results are not checked. Throws an `Error` if no
  /// variant could be timed, as happens during a graph capture.
  [[nodiscard]] Tuning tune(std::string_view problem, const Launch& launch, const TuneOptions& options = {}) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace preheat
