// The executor `hopper`. Its kernel is device/fusion/hopper.cuh.
#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <preheat/tensor_map.hpp>

#include "cuda/driver/driver.hpp"
#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/epilogue.hpp"
#include "kernels/fusion/hopper_layout.hpp"
#include "util/strings.hpp"

namespace preheat::fusion {
namespace {

TensorMap map_of(const Lines& lines, std::int64_t batch, int box_lines, int box_bytes, int promotion) {
  const Tensor& tensor = lines.tensor;
  const std::array shape{tensor.batch_stride == 0 ? 1 : batch, lines.count, lines.length};
  const std::array strides{tensor.batch_stride, lines.stride, lines.step};
  return {{tensor.data, tensor.dtype, shape, strides},
          {.box = {1, box_lines, box_bytes / size_of(tensor.dtype)},
           .swizzle = box_bytes > 16 ? box_bytes : 0,
           .l2_promotion = promotion}};
}

/// In the order of the kernel's maps.
std::vector<Lines> mapped_tensors(const Problem& problem) {
  std::vector<Lines> all{lines_of_a(problem), lines_of_b(problem)};
  for (const Staged& staged : staged_tensors(problem)) all.emplace_back(*staged.tensor, problem.m, staged.columns);
  return all;
}

/// The types of device/fusion/hopper_epilogue.cuh for each tensor, with its place among the kernel's parameters.
class Descriptions {
 public:
  Descriptions(const Problem& problem, int chunk) : staged_(staged_tensors(problem)), chunk_(chunk) {
    for (const Tensor& load : problem.loads) add(loads, name_of(load.access()), load, !load.number);
    offset_ = 0;
    for (const Tensor& store : problem.stores) {
      const Encoding encoding = problem.form->outputs[stores.size()].encoding;
      constexpr std::array by_encoding{"Whole", "Nvfp4Values", "Nvfp4Scales", "Nvfp4Scales"};
      add(stores, by_encoding.at(static_cast<std::size_t>(encoding)), store, encoding == Encoding::plain);
    }
  }

  std::vector<std::string> loads;
  std::vector<std::string> stores;
  std::size_t maps = 2;
  std::size_t strided = 0;

 private:
  void add(std::vector<std::string>& list, std::string_view name, const Tensor& tensor, bool with_element) {
    const auto staged = std::ranges::find(staged_, &tensor, &Staged::tensor);
    std::string text =
        fmt::format("{}<Config, {}, {}", name, list.size(), staged != staged_.end() ? maps++ : strided++);
    if (with_element) text += fmt::format(", {}", short_name(tensor.dtype));
    if (staged != staged_.end()) text += fmt::format(", {}", std::exchange(offset_, offset_ + staged->room(chunk_)));
    list.push_back(text + ">");
  }

  std::vector<Staged> staged_;
  int chunk_;
  int offset_ = 0;
};

std::string name_wgmma(const Problem& problem, int columns) {
  const auto type = [](const Tensor& operand) {
    std::string name(short_name(operand.dtype));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
    return name;
  };
  const auto major = [](const Tensor& operand) { return is_along_k(operand) ? "gmma::Major::K" : "gmma::Major::MN"; };
  return fmt::format("gmma::MMA_64x{}x{}_F32{}{}_SS{}", columns, problem.is_fp8() ? 32 : 16, type(problem.a),
                     type(problem.b),
                     problem.is_fp8() ? "_TN<>" : fmt::format("<{}, {}>", major(problem.a), major(problem.b)));
}

class Hopper final : public Generator {
 public:
  [[nodiscard]] std::string refuse_kind(const Problem& problem, const Target& target) const override {
    if (target.capability != 90) return fmt::format("it needs sm_90, and the target is {}", target.real());
    if (problem.is_nvfp4()) return "sm_90 has no tensor cores for NVFP4";
    if (hopper_tiles(problem).empty())
      return fmt::format("its {} whole tensors leave no room in shared memory", staged_tensors(problem).size());
    return {};
  }

  [[nodiscard]] std::string refuse_arrays(const Problem& problem) const override {
    // With less, a stride of 0 would hide which way a tensor lies. With more, a coordinate or a count would overflow.
    constexpr std::int64_t least = 8;
    constexpr std::int64_t most = (std::int64_t{1} << 31) - 1024;
    if (std::min(problem.n, problem.k) < least)
      return fmt::format("it needs an N and a K of {} or more, and they are {} and {}", least, problem.n, problem.k);
    if (std::max({problem.m, problem.n, problem.k, problem.batch * ceil_div(problem.m, 64) * ceil_div(problem.n, 32)}) >
        most)
      return "a size, or the number of tiles, reaches 2^31";
    for (const Lines& lines : mapped_tensors(problem)) {
      const bool is_store =
          std::ranges::any_of(problem.stores, [&](const Tensor& store) { return &store == &lines.tensor; });
      if (std::string objection = is_store ? lines.objection_to_whole() : lines.objection(); !objection.empty())
        return objection;
    }
    return {};
  }

  [[nodiscard]] std::vector<Schedule> schedules(const Problem& problem, const Machine& machine) const override {
    return hopper_schedules(problem, machine.sms);
  }

  [[nodiscard]] std::string spec(const Problem& problem, const Schedule& schedule) const override {
    return fmt::format("hopper 1 {} by {} along {}{} tile {}x{}{}{}", problem.spec(), problem.accesses(),
                       lines_of_a(problem).axis, lines_of_b(problem).axis, schedule.tile.m, schedule.tile.n,
                       schedule.pingpong ? " pingpong" : "", promotes(problem) ? " promote" : "");
  }

  [[nodiscard]] Request request(const Problem& problem, const Schedule& schedule) const override {
    const auto [m, n] = schedule.tile;
    const HopperLayout layout(problem, schedule);
    const Descriptions tensors(problem, layout.chunk);
    // A partial sum has at most 64 registers beside the 128 of the whole.
    const int mma_n = promotes(problem) && n > 128 ? n / 2 : n;
    std::string config = fmt::format("  using Mma = {};\n", name_wgmma(problem, mma_n));
    for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
             {"mma_n", mma_n},
             {"a_along_k", is_along_k(problem.a)},
             {"b_along_k", is_along_k(problem.b)},
             {"tile_m", m},
             {"tile_n", n},
             {"tile_k", device::hopper_row_bytes / size_of(problem.a.dtype)},
             {"blocks", m / (schedule.pingpong ? 64 : 128)},
             {"pingpong", schedule.pingpong},
             {"promote", promotes(problem)},
             {"chunk", layout.chunk},
             {"unrolled", layout.is_unrolled},
             {"load_buffers", layout.load_buffers},
             {"load_bytes", layout.load_bytes},
             {"store_buffers", layout.store_buffers},
             {"store_bytes", layout.store_bytes},
             {"maps", tensors.maps}}) {
      config += fmt::format("  static constexpr int {} = {};\n", name, value);
    }
    Request request = request_for(
        "hopper", fmt::format(R"(struct Config {{
{}{}}};
extern "C" __global__ __launch_bounds__(hopper_threads, 1) void fusion_hopper(
    const __grid_constant__ Array<TensorMap, Config::maps> maps, const __grid_constant__ Sizes sizes,
    const __grid_constant__ Array<Strided, {}> tensors) {{
  Gemm<Config>::run({{sizes, maps.at, tensors.at}});
}}
)",
                              config, render_epilogue(problem, tensors.loads, tensors.stores), tensors.strided));
    request.options.arch = "sm_90a";
    return request;
  }

  void launch(const Code& code, const Problem& problem, const Schedule& schedule, const Machine& machine,
              CUstream_st* stream) const override {
    const HopperLayout layout(problem, schedule);
    const std::vector<Staged> staged = staged_tensors(problem);
    const auto [tile, cluster] = std::pair(schedule.tile, schedule.cluster);
    device::Sizes sizes = sizes_of(problem, schedule);
    std::vector<TensorMap> maps;
    for (const Lines& lines : mapped_tensors(problem)) {
      const std::size_t slot = maps.size();
      sizes.batched |= lines.tensor.batch_stride != 0 ? 1U << slot : 0;
      if (slot >= 2) {
        // A chunk's rows are short, and the memory is faster with longer reads.
        maps.push_back(
            map_of(lines, problem.batch, device::hopper_warp_rows, staged[slot - 2].bytes(layout.chunk), 256));
        continue;
      }
      // Blocks that share an operand each load a part of its lines.
      const int box = !is_along_k(lines.tensor) ? 64 : slot == 0 ? tile.m : tile.n;
      maps.push_back(
          map_of(lines, problem.batch, box / (slot == 0 ? cluster.n : cluster.m), device::hopper_row_bytes, 128));
    }
    std::vector<device::Strided> tensors;
    for (const auto* list : {&problem.loads, &problem.stores}) {
      for (const Tensor& tensor : *list) {
        if (std::ranges::count(staged, &tensor, &Staged::tensor) == 0) tensors.push_back(strided(tensor));
      }
    }
    if (tensors.empty()) tensors.emplace_back();

    const int size = cluster.m * cluster.n;
    constexpr int captures_dependents = 12030;  // Older drivers cannot put such a launch in a graph.
    std::get<Kernel>(code).launch_with(
        {.grid = size * std::min<std::int64_t>(count_clusters(problem, schedule), std::max(machine.sms / size, 1)),
         .block = device::hopper_threads,
         .shared_bytes = static_cast<std::size_t>(layout.shared_bytes(schedule.stages)),
         .stream = stream,
         .cluster = size == 1 ? std::nullopt : std::optional<Dim3>(size),
         .dependent = Driver::get().version >= captures_dependents},
        std::array{array_argument(maps), Argument::of(sizes), array_argument(tensors)});
  }
};

}  // namespace

const Generator& hopper() {
  static const Hopper instance;
  return instance;
}

}  // namespace preheat::fusion
