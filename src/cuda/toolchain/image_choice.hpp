// Which of several builds of one request serves a device best.
#pragma once

#include <optional>
#include <span>
#include <string>

#include <preheat/request.hpp>

#include "cuda/toolchain/target.hpp"

namespace preheat {

struct ImageKind {
  Target target;
  Emit emit = Emit::cubin;
  int cuda_version = 0;

  /// Such as "sm_90a cubin".
  [[nodiscard]] std::string describe() const;
  /// Whether it suits a device of this compute capability.
  [[nodiscard]] bool runs_on(int capability) const;
};

struct WantedImage {
  Target target;
  Emit emit = Emit::cubin;
  bool named = true;       ///< The user named the target. If not, it is a device's.
  int driver_version = 0;  ///< 0 if it is not known; likewise the next two.
  int linker_version = 0;
  int client_version = 0;  ///< Of the NVRTC that a verbatim request called. No other's code will do.

  /// Why `image` cannot serve; empty if it can.
  [[nodiscard]] std::string objection(const ImageKind& image) const;
};

/// The index of the best image: the very one that was named, or else a cubin with the suffix a, with f, with none, and
/// then PTX; of each, the newest target.
std::optional<std::size_t> choose_image(std::span<const ImageKind> images, const WantedImage& wanted);

}  // namespace preheat
