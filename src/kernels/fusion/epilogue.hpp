// The generated epilogue, and what else our own two kernels share on the host.
#pragma once

#include <preheat/device/fusion/parameters.h>

#include "kernels/fusion/generator.hpp"

namespace preheat::fusion {

/// Statements that set each `out[i]` from `sum` and each `in[i]`, with functions in a namespace `op`.
std::string render_steps(const Problem& problem);

/// The members that device/fusion/common.cuh asks of an epilogue. `loads` and `stores` describe the tensors.
std::string render_epilogue(const Problem& problem, const std::vector<std::string>& loads,
                            const std::vector<std::string>& stores);

/// For the kernel `fusion_EXECUTOR`, which `text` defines with the help of device/fusion/EXECUTOR.cuh.
Request request_for(std::string_view executor, std::string_view text);

device::Strided strided(const Tensor& tensor);
device::Sizes sizes_of(const Problem& problem, const Schedule& schedule);

/// A kernel's `Array`.
template <class Item>
Argument array_argument(const std::vector<Item>& items) {
  return {.value = items.data(), .size = static_cast<std::uint32_t>(items.size() * sizeof(Item))};
}

}  // namespace preheat::fusion
