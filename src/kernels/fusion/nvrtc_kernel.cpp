#include "kernels/fusion/nvrtc_kernel.hpp"

#include <fmt/core.h>

#include "compile/worker/protocol.hpp"

namespace preheat::fusion {

Request make_nvrtc_request(std::string_view executor, std::string_view text) {
  return {.source = fmt::format("#include <{0}fusion/{1}.cuh>\nnamespace preheat::fusion::device::{1} {{\n{2}}}\n",
                                virtual_root, executor, text),
          .name = "fusion.cu",
          .kernels = {fmt::format("preheat::fusion::device::{0}::fusion_{0}", executor)},
          .reuse_preamble = true,
          .backend = Backend::nvrtc};
}

device::StridedTensor to_strided_tensor(const Tensor& tensor) {
  return {tensor.data,          tensor.batch_stride,       tensor.row_stride,
          tensor.column_stride, tensor.number.value_or(0), tensor.blocked ? device::StridedTensor::blocked : 0};
}

device::GemmParams gemm_params_of(const Problem& problem, const Schedule& schedule) {
  return {problem.batch,   problem.m,          problem.n,          problem.k, schedule.group,
          schedule.stages, schedule.cluster.m, schedule.cluster.n, 0};
}

}  // namespace preheat::fusion
