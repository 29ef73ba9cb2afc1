// What the `hopper` and `portable` executors share on the host. NVRTC compiles both from the templates in
// include/preheat/device/fusion/, and both take the parameters of parameters.h.
#pragma once

#include <preheat/device/fusion/parameters.h>

#include "kernels/fusion/generator.hpp"

namespace preheat::fusion {

/// Returns the request for the kernel `fusion_EXECUTOR`, which `text` defines within the namespace of
/// device/fusion/EXECUTOR.cuh. All kernels of an executor start with that one #include, so they share a precompiled
/// header.
Request make_nvrtc_request(std::string_view executor, std::string_view text);

device::StridedTensor to_strided_tensor(const Tensor& tensor);
/// Leaves `batched_maps` at 0.
device::GemmParams gemm_params_of(const Problem& problem, const Schedule& schedule);

/// Returns the argument for a kernel parameter of type `Array<Item, N>`. It points into `items`.
template <class Item>
Argument array_argument(const std::vector<Item>& items) {
  return {.value = items.data(), .size = static_cast<std::uint32_t>(items.size() * sizeof(Item))};
}

}  // namespace preheat::fusion
