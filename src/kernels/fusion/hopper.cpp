// The host side of the `hopper` executor, whose kernel is device/fusion/hopper.cuh.
#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <preheat/tensor_map.hpp>

#include "cuda/driver/driver.hpp"
#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/epilogue.hpp"
#include "kernels/fusion/hopper_heuristic.hpp"
#include "kernels/fusion/hopper_layout.hpp"
#include "kernels/fusion/nvrtc_kernel.hpp"
#include "kernels/fusion/tma.hpp"
#include "util/strings.hpp"

namespace preheat::fusion {
namespace {

/// Encodes a map whose box has `box_outer` lines of `box_inner_bytes` bytes. The kernel expects a swizzle as wide as a
/// line; lines of 16 bytes have none.
TensorMap make_tensor_map(const TmaLayout& matrix, std::int64_t batch, int box_outer, int box_inner_bytes,
                          int l2_promotion) {
  const Tensor& tensor = matrix.tensor;
  const std::array shape{tensor.batch_stride == 0 ? 1 : batch, matrix.outer_extent, matrix.inner_extent};
  const std::array strides{tensor.batch_stride, matrix.outer_stride, matrix.inner_stride};
  return {{tensor.data, tensor.dtype, shape, strides},
          {.box = {1, box_outer, box_inner_bytes / size_of(tensor.dtype)},
           .swizzle = box_inner_bytes > 16 ? box_inner_bytes : 0,
           .l2_promotion = l2_promotion}};
}

/// Returns the tensors that have a tensor map, in the order of the kernel's maps: A, B, and then the staged ones.
std::vector<TmaLayout> mapped_tensors(const Problem& problem) {
  std::vector<TmaLayout> all{tma_layout_of_a(problem), tma_layout_of_b(problem)};
  for (const StagedTensor& staged : staged_tensors(problem))
    all.emplace_back(*staged.tensor, problem.m, staged.columns);
  return all;
}

/// Spells out each tensor's type from device/fusion/hopper_visitors.cuh. In doing so it gives a staged tensor the next
/// tensor map and the next offset in a buffer, and any other the next `StridedTensor`. `launch` follows the same order.
class VisitorTypes {
 public:
  VisitorTypes(const Problem& problem, int subtile_n) : staged_(staged_tensors(problem)), subtile_n_(subtile_n) {
    for (const Tensor& load : problem.loads) add(loads, visitor_name(load.broadcast()), load, !load.number);
    offset_ = 0;  // Stores have buffers of their own.
    for (const Tensor& store : problem.stores) {
      const Encoding encoding = problem.lowered->outputs[stores.size()].encoding;
      constexpr std::array by_encoding{"AuxTensor", "Nvfp4Values", "Nvfp4Scales", "Nvfp4Scales"};
      add(stores, by_encoding.at(static_cast<std::size_t>(encoding)), store, encoding == Encoding::plain);
    }
  }

  std::vector<std::string> loads;
  std::vector<std::string> stores;
  std::size_t map_count = 2;  ///< A and B have the first two.
  std::size_t strided_count = 0;

 private:
  void add(std::vector<std::string>& list, std::string_view name, const Tensor& tensor, bool with_element) {
    const auto staged = std::ranges::find(staged_, &tensor, &StagedTensor::tensor);
    std::string text =
        fmt::format("{}<Config, {}, {}", name, list.size(), staged != staged_.end() ? map_count++ : strided_count++);
    if (with_element) text += fmt::format(", {}", short_name(tensor.dtype));
    if (staged != staged_.end())
      text += fmt::format(", {}", std::exchange(offset_, offset_ + staged->subtile_bytes(subtile_n_)));
    list.push_back(text + ">");
  }

  std::vector<StagedTensor> staged_;
  int subtile_n_;
  int offset_ = 0;
};

/// Returns the name of CuTe's WGMMA operation for these operands, with both read from shared memory.
std::string wgmma_type(const Problem& problem, int columns) {
  const auto type = [](const Tensor& operand) {
    std::string name(short_name(operand.dtype));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
    return name;
  };
  const auto major = [](const Tensor& operand) { return is_k_major(operand) ? "gmma::Major::K" : "gmma::Major::MN"; };
  return fmt::format("gmma::MMA_64x{}x{}_F32{}{}_SS{}", columns, problem.is_fp8() ? 32 : 16, type(problem.a),
                     type(problem.b),
                     problem.is_fp8() ? "_TN<>" : fmt::format("<{}, {}>", major(problem.a), major(problem.b)));
}

class HopperGenerator final : public Generator {
 public:
  [[nodiscard]] std::string rejection_for_types(const Problem& problem, const Target& target) const override {
    if (target.capability != 90) return fmt::format("it needs sm_90, and the target is {}", target.real());
    if (problem.is_nvfp4()) return "sm_90 has no tensor cores for NVFP4";
    if (hopper_tiles(problem).empty())
      return fmt::format("its {} whole tensors leave no room in shared memory", staged_tensors(problem).size());
    return {};
  }

  [[nodiscard]] std::string rejection_for_arrays(const Problem& problem) const override {
    // A dimension of size 1 has a stride of 0, which would hide a tensor's layout and ask for a kernel that no pack
    // has. Above the upper limit, a coordinate or the count of tiles would overflow the kernel's 32-bit arithmetic.
    constexpr std::int64_t min_size = 8;
    constexpr std::int64_t max_size = (std::int64_t{1} << 31) - 1024;
    if (std::min(problem.n, problem.k) < min_size)
      return fmt::format("it needs an N and a K of {} or more, and they are {} and {}", min_size, problem.n, problem.k);
    if (std::max({problem.m, problem.n, problem.k, problem.batch * ceil_div(problem.m, 64) * ceil_div(problem.n, 32)}) >
        max_size)
      return "a size, or the number of tiles, reaches 2^31";
    for (const TmaLayout& matrix : mapped_tensors(problem)) {
      const bool is_store =
          std::ranges::any_of(problem.stores, [&](const Tensor& store) { return &store == &matrix.tensor; });
      if (std::string rejection = is_store ? matrix.strict_rejection() : matrix.rejection(); !rejection.empty())
        return rejection;
    }
    return {};
  }

  [[nodiscard]] std::vector<Schedule> schedules(const Problem& problem, const Machine& machine) const override {
    return hopper_schedules(problem, machine.sm_count);
  }

  [[nodiscard]] std::string spec(const Problem& problem, const Schedule& schedule) const override {
    return fmt::format("hopper 1 {} by {} along {}{} tile {}x{}{}{}", problem.spec(), problem.broadcast_letters(),
                       tma_layout_of_a(problem).inner_axis, tma_layout_of_b(problem).inner_axis, schedule.tile.m,
                       schedule.tile.n, schedule.ping_pong ? " pingpong" : "", promotes(problem) ? " promote" : "");
  }

  [[nodiscard]] Request request(const Problem& problem, const Schedule& schedule) const override {
    const auto [m, n] = schedule.tile;
    const HopperLayout layout(problem, schedule);
    const VisitorTypes tensors(problem, layout.subtile_n);
    // Promotion needs registers for a partial sum beside the accumulator's, and at most 64 fit, which is 128 columns.
    const int mma_n = promotes(problem) && n > 128 ? n / 2 : n;
    std::string config = fmt::format("  using Mma = {};\n", wgmma_type(problem, mma_n));
    for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
             {"mma_n", mma_n},
             {"a_k_major", is_k_major(problem.a)},
             {"b_k_major", is_k_major(problem.b)},
             {"tile_m", m},
             {"tile_n", n},
             {"tile_k", device::hopper_tile_k_bytes / size_of(problem.a.dtype)},
             {"row_blocks", m / (schedule.ping_pong ? 64 : 128)},
             {"ping_pong", schedule.ping_pong},
             {"promote", promotes(problem)},
             {"subtile_n", layout.subtile_n},
             {"unroll_subtiles", layout.unroll_subtiles},
             {"load_buffers", layout.load_buffers},
             {"load_bytes", layout.load_bytes},
             {"store_buffers", layout.store_buffers},
             {"store_bytes", layout.store_bytes},
             {"map_count", tensors.map_count}}) {
      config += fmt::format("  static constexpr int {} = {};\n", name, value);
    }
    Request request = make_nvrtc_request(
        "hopper", fmt::format(R"(struct Config {{
{}{}}};
extern "C" __global__ __launch_bounds__(hopper_threads, 1) void fusion_hopper(
    const __grid_constant__ Array<TensorMap, Config::map_count> maps, const __grid_constant__ GemmParams params,
    const __grid_constant__ Array<StridedTensor, {}> tensors) {{
  Gemm<Config>::run({{params, maps.items, tensors.items}});
}}
)",
                              config, render_epilogue(problem, tensors.loads, tensors.stores), tensors.strided_count));
    request.options.arch = "sm_90a";
    return request;
  }

  void launch(const KernelCode& code, const Problem& problem, const Schedule& schedule, const Machine& machine,
              CUstream_st* stream) const override {
    const HopperLayout layout(problem, schedule);
    const std::vector<StagedTensor> staged = staged_tensors(problem);
    const auto [tile, cluster] = std::pair(schedule.tile, schedule.cluster);
    device::GemmParams params = gemm_params_of(problem, schedule);
    std::vector<TensorMap> maps;
    for (const TmaLayout& matrix : mapped_tensors(problem)) {
      const std::size_t slot = maps.size();
      params.batched_maps |= matrix.tensor.batch_stride != 0 ? 1U << slot : 0;
      if (slot >= 2) {
        // The box is one subtile. Its rows are short, so the L2 cache is told to fetch 256 bytes at a time.
        maps.push_back(make_tensor_map(matrix, problem.batch, device::hopper_warp_rows,
                                       staged[slot - 2].row_bytes(layout.subtile_n), 256));
        continue;
      }
      // The box is a k-tile, or one slab of it if the operand is MN-major. If two blocks share the operand, each loads
      // half of the lines; see `OperandTile::load`.
      const int box = !is_k_major(matrix.tensor) ? 64 : slot == 0 ? tile.m : tile.n;
      maps.push_back(make_tensor_map(matrix, problem.batch, box / (slot == 0 ? cluster.n : cluster.m),
                                     device::hopper_tile_k_bytes, 128));
    }
    std::vector<device::StridedTensor> tensors;
    for (const auto* list : {&problem.loads, &problem.stores}) {
      for (const Tensor& tensor : *list) {
        if (std::ranges::count(staged, &tensor, &StagedTensor::tensor) == 0)
          tensors.push_back(to_strided_tensor(tensor));
      }
    }
    if (tensors.empty()) tensors.emplace_back();  // An `Array` has at least one item.

    // The kernel is persistent, so the grid has no more clusters than can run at once.
    const int cluster_size = cluster.m * cluster.n;
    // Drivers before 12.3 cannot capture a programmatic dependent launch in a CUDA graph.
    constexpr int first_driver_to_capture_dependents = 12030;
    std::get<Kernel>(code).launch_with(
        {.grid = cluster_size * std::min<std::int64_t>(count_cluster_tiles(problem, schedule),
                                                       std::max(machine.sm_count / cluster_size, 1)),
         .block = device::hopper_threads,
         .shared_bytes = static_cast<std::size_t>(layout.shared_bytes(schedule.stages)),
         .stream = stream,
         .cluster = cluster_size == 1 ? std::nullopt : std::optional<Dim3>(cluster_size),
         .dependent = Driver::get().version >= first_driver_to_capture_dependents},
        std::array{array_argument(maps), Argument::of(params), array_argument(tensors)});
  }
};

}  // namespace

const Generator& hopper_generator() {
  static const HopperGenerator instance;
  return instance;
}

}  // namespace preheat::fusion
