// The epilogue is one topological visitor. Its nodes are the accumulator, the loads, and for each output a computation
// from all of those, so their number does not grow with the form's steps. The last output is CUTLASS's D.
#include "kernels/fusion/collective_source.hpp"

#include <fmt/core.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/epilogue.hpp"
#include "kernels/fusion/tma.hpp"
#include "util/strings.hpp"

namespace preheat::fusion::stock {
namespace {

constexpr std::string_view preamble = R"(#include <cutlass/cutlass.h>

#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace fused {

namespace epilogue = cutlass::epilogue;
namespace evt = cutlass::epilogue::fusion;
namespace gemm = cutlass::gemm;
using cute::_0;
using cute::_1;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using f32 = float;
using f16 = cutlass::half_t;
using bf16 = cutlass::bfloat16_t;
using e4m3 = cutlass::float_e4m3_t;
using e5m2 = cutlass::float_e5m2_t;
using e2m1x2 = cutlass::float_e2m1_t;

struct Sizes {
  int m, n, k, batch;
};

struct Argument {
  void* data;
  int64_t stride, batch_stride;
  float number;
};

namespace op {

CUTLASS_DEVICE float add(float x, float y) { return x + y; }
CUTLASS_DEVICE float subtract(float x, float y) { return x - y; }
CUTLASS_DEVICE float multiply(float x, float y) { return x * y; }
CUTLASS_DEVICE float divide(float x, float y) { return x / y; }
CUTLASS_DEVICE float negate(float x) { return -x; }
CUTLASS_DEVICE float abs(float x) { return fabsf(x); }
CUTLASS_DEVICE float minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
CUTLASS_DEVICE float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
CUTLASS_DEVICE float exp(float x) { return expf(x); }
CUTLASS_DEVICE float tanh(float x) { return tanhf(x); }
CUTLASS_DEVICE float sigmoid(float x) { return __fdividef(1, 1 + expf(-x)); }
CUTLASS_DEVICE float relu(float x) { return maximum(x, 0); }
CUTLASS_DEVICE float silu(float x) { return x * sigmoid(x); }
CUTLASS_DEVICE float gelu(float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); }
CUTLASS_DEVICE float gelu_tanh(float x) { return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)); }
template <class Element>
CUTLASS_DEVICE float cast(float x) { return float(Element(x)); }

}  // namespace op
)";

constexpr std::string_view for_sm90 = R"(
using Arch = cutlass::arch::Sm90;
using OpClass = cutlass::arch::OpClassTensorOp;
using MainloopA = A;
using MainloopB = B;
using EpilogueSchedule = epilogue::TmaWarpSpecializedCooperative;
using Staging = epilogue::collective::detail::EpilogueDescriptor<
    Tile, epilogue::collective::EpilogueTileAuto, void, D, EpilogueSchedule>;
template <class Element>
using LoadStaging = epilogue::collective::detail::AuxLoadDescriptor<Staging, RowMajor, Element>;
template <class Element>
using StoreStaging = epilogue::collective::detail::AuxStoreDescriptor<Staging, RowMajor, Element>;

template <class Arguments>
void bind_block_scales(Arguments&, cute::Shape<int, int, int, int>, const Argument*) {}
)";

constexpr std::string_view for_sm100 = R"(
using Arch = cutlass::arch::Sm100;
using OpClass = cutlass::arch::OpClassBlockScaledTensorOp;
using MainloopA = cutlass::nv_float4_t<A>;
using MainloopB = cutlass::nv_float4_t<B>;
using EpilogueSchedule = epilogue::TmaWarpSpecialized1Sm;
using Staging = epilogue::collective::detail::Sm100EpilogueDescriptor<
    OpClass, Tile, epilogue::collective::EpilogueTileAuto, float, void, D, EpilogueSchedule,
    gemm::TagToStrideC_t<RowMajor>, gemm::TagToStrideC_t<RowMajor>, false, false>;
template <class Element>
using LoadStaging = epilogue::collective::detail::Sm100AuxLoadDescriptor<Staging, RowMajor, Element>;
template <class Element>
using StoreStaging = epilogue::collective::detail::Sm100AuxStoreDescriptor<Staging, RowMajor, Element>;

template <class Layout>
Layout with_batch_stride(const Layout& packed, const Argument& scales) {
  auto stride = packed.stride();
  cute::get<1>(cute::get<2>(stride)) = static_cast<int>(scales.batch_stride);
  return cute::make_layout(packed.shape(), stride);
}

template <class Arguments>
void bind_block_scales(Arguments& mainloop, cute::Shape<int, int, int, int> shape, const Argument* scales) {
  using Blocks = cutlass::detail::Sm1xxBlockScaledConfig<16>;
  mainloop.ptr_SFA = static_cast<const cutlass::float_ue4m3_t*>(scales[0].data);
  mainloop.ptr_SFB = static_cast<const cutlass::float_ue4m3_t*>(scales[1].data);
  mainloop.layout_SFA = with_batch_stride(Blocks::tile_atom_to_shape_SFA(shape), scales[0]);
  mainloop.layout_SFB = with_batch_stride(Blocks::tile_atom_to_shape_SFB(shape), scales[1]);
}
)";

/// Each node has CUTLASS's `Op`, the nodes that are its `Inputs`, and the `Op`'s arguments from the library's.
constexpr std::string_view node_kinds = R"(
constexpr auto to_nearest = cutlass::FloatRoundStyle::round_to_nearest;
template <class Element>
constexpr int alignment = 128 / cutlass::sizeof_bits<Element>::value;

void set_stride(cute::Stride<int64_t, _1, int64_t>& to, const Argument& x) { to = {x.stride, {}, x.batch_stride}; }
void set_stride(cute::Stride<_1, int64_t, int64_t>& to, const Argument& x) { to = {{}, x.stride, x.batch_stride}; }

struct Leaf {
  using Inputs = cute::seq<>;
};

struct Accumulator : Leaf {
  using Op = evt::Sm90AccFetch;
  static Op::Arguments bind(const Argument*) { return {}; }
};

template <int Slot>
struct Number : Leaf {
  using Op = evt::Sm90ScalarBroadcast<float>;
  static Op::Arguments bind(const Argument* all) { return {{all[Slot].number}}; }
};

template <int Slot, class Element>
struct Scalar : Leaf {
  using Op = evt::Sm90ScalarBroadcast<Element, cute::Stride<_0, _0, int64_t>>;
  static typename Op::Arguments bind(const Argument* all) {
    typename Op::Arguments bound{};
    bound.scalar_ptrs[0] = static_cast<const Element*>(all[Slot].data);
    cute::get<2>(bound.dScalar[0]) = all[Slot].batch_stride;
    return bound;
  }
};

template <int Slot, class Element>
struct Row : Leaf {
  using Op = evt::Sm90RowBroadcast<0, Tile, Element, float, cute::Stride<_0, _1, int64_t>, 1>;
  static typename Op::Arguments bind(const Argument* all) {
    return {static_cast<const Element*>(all[Slot].data), Element(0), {_0{}, _1{}, all[Slot].batch_stride}};
  }
};

template <int Slot, class Element>
struct Column : Leaf {
  using Op = evt::Sm90ColBroadcast<0, Tile, Element, float, cute::Stride<_1, _0, int64_t>, 1>;
  static typename Op::Arguments bind(const Argument* all) {
    return {static_cast<const Element*>(all[Slot].data), Element(0), {_1{}, _0{}, all[Slot].batch_stride}};
  }
};

template <int Slot, class Element>
struct Whole : Leaf {
  using Via = LoadStaging<Element>;
  using Op = evt::Sm90AuxLoad<Via::Stages, typename Via::EpilogueTile, Element, typename Via::Stride,
                              typename Via::SmemLayoutAtom, typename Via::CopyOpS2R>;
  static typename Op::Arguments bind(const Argument* all) {
    return {static_cast<const Element*>(all[Slot].data), Element(0), {all[Slot].stride, _1{}, all[Slot].batch_stride}};
  }
};

template <int Output, class Element>
struct Compute {
  template <class Fragment>
  struct Function {
    template <class... Fragments>
    CUTLASS_DEVICE Fragment operator()(const Fragments&... inputs) const {
      Fragment result;
      CUTLASS_PRAGMA_UNROLL
      for (int i = 0; i < int(Fragment::kElements); ++i) result[i] = evaluate<Output>(inputs[i]...);
      return result;
    }
  };
  using Inputs = cute::make_seq<leaves>;
  using Op = evt::Sm90Compute<Function, Element, float, to_nearest>;
  static typename Op::Arguments bind(const Argument*) { return {}; }
};

template <int Slot, class Element, int Input>
struct Store {
  using Inputs = cute::seq<Input>;
  using Via = StoreStaging<Element>;
  using Op = evt::Sm90AuxStore<Via::Stages, typename Via::EpilogueTile, Element, to_nearest, typename Via::Stride,
                               typename Via::SmemLayoutAtom, typename Via::CopyOpR2S>;
  static typename Op::Arguments bind(const Argument* all) {
    return {static_cast<Element*>(all[Slot].data), {all[Slot].stride, _1{}, all[Slot].batch_stride}};
  }
};

template <class... Nodes>
struct Dag {
  using Op = evt::Sm90TopologicalVisitor<float, cute::tuple<typename Nodes::Inputs...>, typename Nodes::Op...>;
  static typename Op::Arguments bind(const Argument* all) { return {Nodes::bind(all)...}; }
};

// The topological visitor needs three nodes.
template <class Root>
struct Dag<Accumulator, Root> {
  using Op = evt::Sm90EVT<typename Root::Op, Accumulator::Op>;
  static typename Op::Arguments bind(const Argument*) { return {}; }
};
)";

// `can_implement` is not asked. The generator has made its checks already, without its products of sizes in an int and
// its demand that block scales be packed along the batch. The default tile schedulers need no workspace.
constexpr std::string_view gemm_and_entry = R"(
using Epilogue = epilogue::collective::CollectiveBuilder<
    Arch, OpClass, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float, void, RowMajor, alignment<D>, D,
    RowMajor, alignment<D>, EpilogueSchedule, Visitor::Op>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Arch, OpClass, MainloopA, LayoutA, alignment<A>, MainloopB, LayoutB, alignment<B>, float, Tile, Cluster,
    gemm::collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>, MainloopSchedule>::CollectiveOp;
using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;
static_assert(Mainloop::DispatchPolicy::Stages >= 2 && Kernel::SharedStorageSize <= 227 * 1024);

// CUTLASS drops the runtime's error. One that lasts, such as the wrong GPU or an earlier fault, shows in any call.
const char* explain(cutlass::Status status) {
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, cutlass::device_kernel<Kernel>);
  const cudaError_t error = cudaGetLastError();
  return error != cudaSuccess ? cudaGetErrorString(error) : cutlass::cutlassGetStatusString(status);
}

extern "C" __attribute__((visibility("default"))) const char* fused_gemm(const Sizes* sizes, const Argument* all,
                                                                         int sms, cudaStream_t stream) {
  Kernel::Arguments bound{};
  bound.mode = gemm::GemmUniversalMode::kGemm;
  bound.problem_shape = {sizes->m, sizes->n, sizes->k, sizes->batch};
  bound.mainloop.ptr_A = static_cast<const A*>(all[0].data);
  bound.mainloop.ptr_B = static_cast<const B*>(all[1].data);
  set_stride(bound.mainloop.dA, all[0]);
  set_stride(bound.mainloop.dB, all[1]);
  bind_block_scales(bound.mainloop, bound.problem_shape, all + 2);
  bound.epilogue.thread = Visitor::bind(all);
  bound.epilogue.ptr_D = static_cast<D*>(all[slot_of_d].data);
  set_stride(bound.epilogue.dD, all[slot_of_d]);
  bound.hw_info.sm_count = sms;
  const cutlass::Status status = gemm::device::GemmUniversalAdapter<Kernel>().run(bound, nullptr, stream);
  return status == cutlass::Status::kSuccess ? nullptr : explain(status);
}

}  // namespace fused
)";

std::string_view mainloop_schedule(const Problem& problem) {
  if (problem.is_nvfp4()) return "KernelTmaWarpSpecialized1SmNvf4Sm100";
  return problem.is_fp8() && problem.fast_accumulation ? "KernelTmaWarpSpecializedCooperativeFP8FastAccum"
                                                       : "KernelTmaWarpSpecializedCooperative";
}

std::size_t first_load_slot(const Problem& problem) { return 2 + problem.block_scales.size(); }
std::size_t first_store_slot(const Problem& problem) { return first_load_slot(problem) + problem.loads.size(); }

/// CUTLASS names B's layout as that of a matrix with K rows.
std::string render_choices(const Problem& problem) {
  return fmt::format(
      R"(
using A = {};
using B = {};
using D = {};
using LayoutA = {};
using LayoutB = {};
using Tile = cute::Shape<cute::_{}, cute::_{}, cute::_{}>;
using Cluster = cute::Shape<cute::_{}, cute::_{}, _1>;
using MainloopSchedule = gemm::{};
constexpr int leaves = {};
constexpr int slot_of_d = {};
)",
      short_name(problem.a.dtype), short_name(problem.b.dtype), short_name(problem.stores.back().dtype),
      is_along_k(problem.a) ? "RowMajor" : "ColumnMajor", is_along_k(problem.b) ? "ColumnMajor" : "RowMajor", tile.m,
      tile.n, problem.is_nvfp4() ? 256 : 128 / size_of(problem.a.dtype), cluster.m, cluster.n,
      mainloop_schedule(problem), 1 + problem.loads.size(), first_store_slot(problem) + problem.stores.size() - 1);
}

/// The optimiser drops the steps that an output does not need, and merges those that several share.
std::string render_evaluate(const Problem& problem) {
  return fmt::format(R"(
template <int Output, class... Loads>
CUTLASS_DEVICE float evaluate(float sum, Loads... loads) {{
  [[maybe_unused]] const float in[]{{loads..., 0}};
  float out[{}];
{}  return out[Output];
}}
)",
                     problem.stores.size(), render_steps(problem));
}

std::string render_load(const Tensor& load, std::size_t slot) {
  if (load.number) return fmt::format("Number<{}>", slot);
  return fmt::format("{}<{}, {}>", name_of(load.access()), slot, short_name(load.dtype));
}

std::string render_visitor(const Problem& problem) {
  std::vector<std::string> nodes{"Accumulator"};
  for (std::size_t i = 0; i < problem.loads.size(); ++i)
    nodes.push_back(render_load(problem.loads[i], first_load_slot(problem) + i));
  const std::size_t last = problem.stores.size() - 1;
  for (std::size_t i = 0; i < last; ++i) {
    nodes.push_back(fmt::format("Compute<{}, float>", i));
    nodes.push_back(fmt::format("Store<{}, {}, {}>", first_store_slot(problem) + i, short_name(problem.stores[i].dtype),
                                nodes.size() - 1));
  }
  nodes.push_back(fmt::format("Compute<{}, D>", last));
  return fmt::format("\nusing Visitor = Dag<\n    {}>;\n", join(nodes, ",\n    "));
}

}  // namespace

std::string render_source(const Problem& problem) {
  return fmt::format("{}{}{}{}{}{}{}", preamble, render_choices(problem), render_evaluate(problem),
                     problem.is_nvfp4() ? for_sm100 : for_sm90, node_kinds, render_visitor(problem), gemm_and_entry);
}

}  // namespace preheat::fusion::stock
