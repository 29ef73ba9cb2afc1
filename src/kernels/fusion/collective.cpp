// The executor that hands a problem to CUTLASS's own collectives: what they take, and how their library is called.
#include <algorithm>
#include <cstdlib>
#include <limits>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/collective_source.hpp"
#include "kernels/fusion/generator.hpp"
#include "kernels/fusion/tma.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::fusion {
namespace stock {
namespace {

constexpr std::int64_t largest_int = std::numeric_limits<int>::max();
/// CUTLASS rounds sizes up to whole clusters of tiles in an int.
constexpr std::int64_t largest_size = largest_int - 255;
/// On sm_100 the grid has a block for each tile, and this is the limit of its second and third dimensions.
constexpr std::int64_t largest_grid_side = 65535;

/// The builders pass tensors through shared memory in parts of 128 by 32: four at once of a load, and two of a store. A
/// row vector takes less than its count here, but may be padded to the alignment of what follows it.
std::size_t epilogue_bytes(const Problem& problem) {
  constexpr std::size_t part = std::size_t{128} * 32;
  std::size_t bytes = 0;
  for (const Tensor& load : problem.loads) {
    if (load.access() == Access::whole) bytes += 4 * part * size_of(load.dtype);
    if (load.access() == Access::row) bytes += 1024;
  }
  for (const Tensor& store : problem.stores) bytes += 2 * part * size_of(store.dtype);
  return bytes;
}

/// What is left beside the barriers and the two stages that a mainloop needs.
std::size_t epilogue_room(const Problem& problem, const Target& target) {
  const std::size_t stage = std::size_t{tile.m + tile.n} * (problem.is_nvfp4() ? 128 + 16 : 128);
  const std::size_t barriers = problem.is_nvfp4() ? 4096 : 2048;
  return target.max_shared_bytes() - 2 * stage - barriers;
}

std::string refuse_target(const Problem& problem, const Target& target) {
  if (target.capability != 90 && target.capability != 100)
    return fmt::format("it needs sm_90 or sm_100, and the target is {}", target.real());
  if (problem.is_nvfp4() && target.capability != 100)
    return fmt::format("NVFP4 operands, such as {}, need sm_100, and the target is {}", problem.a.name, target.real());
  if (!problem.is_nvfp4() && target.capability == 100)
    return fmt::format("on sm_100 it takes only NVFP4 operands, and {} is {}", problem.a.name,
                       to_string(problem.a.dtype));
  return {};
}

std::string refuse_epilogue(const Problem& problem, const Target& target) {
  for (std::size_t i = 0; i < problem.stores.size(); ++i) {
    if (problem.form->outputs[i].encoding != Encoding::plain)
      return fmt::format("it writes no NVFP4, such as {}", problem.stores[i].name);
  }
  if (epilogue_bytes(problem) <= epilogue_room(problem, target)) return {};
  std::vector<std::string> names;
  for (const Tensor& load : problem.loads) {
    if (load.access() == Access::whole || load.access() == Access::row) names.emplace_back(load.name);
  }
  for (const Tensor& store : problem.stores) names.emplace_back(store.name);
  return fmt::format("its epilogue has {} KiB of shared memory, and needs {} for {}",
                     epilogue_room(problem, target) / 1024, epilogue_bytes(problem) / 1024, join(names, ", "));
}

std::string refuse_sizes(const Problem& problem) {
  if (problem.k == 0) return "it needs a K of at least 1";
  if (const std::int64_t size = std::max({problem.batch, problem.m, problem.n, problem.k}); size > largest_size)
    return fmt::format("it takes sizes up to {}, not {}", largest_size, size);
  const std::int64_t down = ceil_div(problem.m, std::int64_t{tile.m} * cluster.m) * cluster.m;
  const std::int64_t across = ceil_div(problem.n, std::int64_t{tile.n} * cluster.n) * cluster.n;
  if (down * across > largest_int / std::max<std::int64_t>(problem.batch, 1))
    return fmt::format("it takes at most {} tiles", largest_int);
  if (!problem.is_nvfp4()) return {};
  if (std::max({problem.batch, down, across}) > largest_grid_side)
    return fmt::format("for NVFP4 it takes at most {} tiles along M, N or the batch", largest_grid_side);
  // The tensor cores would read the padding of the last four scales, which may be a NaN.
  if (problem.k % (4 * nvfp4_block_size) != 0)
    return fmt::format("for NVFP4 it needs K to be a multiple of {}, not {}", 4 * nvfp4_block_size, problem.k);
  return {};
}

Lines lines_of_whole(const Problem& problem, const Tensor& whole) { return {whole, problem.m, problem.n}; }

std::string refuse_block_scales(const Problem& problem, const Tensor& scales, std::int64_t rows) {
  if (!scales.blocked) return fmt::format("it needs the scales {} in the blocked layout", scales.name);
  if (std::max(blocked_size(rows, problem.k / nvfp4_block_size), scales.batch_stride) > largest_int)
    return fmt::format("the scales {} of one matrix span more than {} bytes", scales.name, largest_int);
  return Lines(scales, 1, 1).objection();
}

/// Vectors are read an element at a time, and so need no alignment.
std::string refuse_load(const Problem& problem, const Tensor& load) {
  const Access access = load.access();
  if (access == Access::whole) return lines_of_whole(problem, load).objection_to_whole();
  if ((access == Access::row && load.column_stride != 1) || (access == Access::column && load.row_stride != 1))
    return fmt::format("the vector {} is not contiguous", load.name);
  if (access == Access::scalar && std::abs(load.batch_stride) > largest_int / std::max<std::int64_t>(problem.batch, 1))
    return fmt::format("the scalars {} span more than {} elements", load.name, largest_int);
  return {};
}

/// CUTLASS wants a valid stride even for a single line.
Argument argument_for(const Lines& lines) {
  const Tensor& tensor = lines.tensor;
  const std::int64_t values = tensor.dtype == Dtype::float4_e2m1fn_x2 ? 2 : 1;
  return {tensor.data, (lines.count == 1 ? lines.length : lines.stride) * values, tensor.batch_stride * values,
          tensor.number.value_or(0)};
}

std::vector<Argument> arguments_for(const Problem& problem) {
  std::vector<Argument> arguments{argument_for(lines_of_a(problem)), argument_for(lines_of_b(problem))};
  for (const std::vector<Tensor>* tensors : {&problem.block_scales, &problem.loads, &problem.stores}) {
    for (const Tensor& tensor : *tensors) arguments.push_back(argument_for(lines_of_whole(problem, tensor)));
  }
  return arguments;
}

class Collective final : public Generator {
 public:
  [[nodiscard]] std::string refuse_kind(const Problem& problem, const Target& target) const override {
    const std::string reason = refuse_target(problem, target);
    return reason.empty() ? refuse_epilogue(problem, target) : reason;
  }

  [[nodiscard]] std::string refuse_arrays(const Problem& problem) const override {
    std::string reason = refuse_sizes(problem);
    if (reason.empty()) reason = lines_of_a(problem).objection_to_whole();
    if (reason.empty()) reason = lines_of_b(problem).objection_to_whole();
    for (std::size_t i = 0; i < problem.block_scales.size() && reason.empty(); ++i)
      reason = refuse_block_scales(problem, problem.block_scales[i], i == 0 ? problem.m : problem.n);
    for (const Tensor& load : problem.loads) {
      if (reason.empty()) reason = refuse_load(problem, load);
    }
    for (const Tensor& store : problem.stores) {
      if (reason.empty()) reason = lines_of_whole(problem, store).objection_to_whole();
    }
    return reason;
  }

  [[nodiscard]] std::vector<Schedule> schedules(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return {{.tile = tile, .cluster = cluster}};
  }

  [[nodiscard]] std::string spec(const Problem& problem, const Schedule& /*schedule*/) const override {
    return fmt::format("collective 1 {} mma={} along={}{} accesses={} tile={}x{} cluster={}x{}{}", problem.spec(),
                       problem.is_nvfp4() ? "tcgen05" : "wgmma", lines_of_a(problem).axis, lines_of_b(problem).axis,
                       problem.accesses(), tile.m, tile.n, cluster.m, cluster.n,
                       problem.is_fp8() && problem.fast_accumulation ? " fast" : "");
  }

  [[nodiscard]] Request request(const Problem& problem, const Schedule& /*schedule*/) const override {
    // Every such library has the same names for different kernels, so none but the entry may be seen from outside.
    // Warning 20011 is about how a visitor of five nodes or more encodes its tensor maps, which only the host does.
    return {.source = render_source(problem),
            .name = "fusion.cu",
            .options = {.arch = problem.is_nvfp4() ? "sm_100a" : "sm_90a",
                        .flags = {"--expt-relaxed-constexpr", "-DNDEBUG", "-Xcompiler=-fvisibility=hidden",
                                  "-diag-suppress=20011"}},
            .emit = Emit::library,
            .backend = Backend::nvcc};
  }

  void launch(const Code& code, const Problem& problem, const Schedule& /*schedule*/, const Machine& machine,
              CUstream_st* stream) const override {
    const Sizes sizes{static_cast<int>(problem.m), static_cast<int>(problem.n), static_cast<int>(problem.k),
                      static_cast<int>(problem.batch)};
    Entry* const entry = std::get<Library>(code).function<Entry>(entry_name);
    if (const char* failure = entry(&sizes, arguments_for(problem).data(), machine.sms, stream))
      fail(ErrorKind::driver, "the collective executor could not launch its CUTLASS kernel: {}", failure);
  }
};

}  // namespace
}  // namespace stock

const Generator& collective() {
  static const stock::Collective generator;
  return generator;
}

}  // namespace preheat::fusion
