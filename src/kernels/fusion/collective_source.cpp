// The epilogue is a single `Sm90TopologicalVisitor`, which is CUTLASS's epilogue visitor for a graph with shared nodes.
// Its leaves are the accumulator and the loads. Each output has one `Sm90Compute` node that takes all the leaves and
// runs the generated `evaluate`, so the depth of CUTLASS's templates does not grow with the number of steps. The last
// output is CUTLASS's D, and each of the others has an `Sm90AuxStore`.
#include "kernels/fusion/collective_source.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/worker/device_headers.hpp"
#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/epilogue.hpp"
#include "kernels/fusion/tma.hpp"
#include "util/strings.hpp"

namespace preheat::fusion::collective {
namespace {

constexpr std::string_view cutlass_includes = R"(#include <cutlass/cutlass.h>

#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
)";

constexpr std::string_view common_declarations = R"(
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
)";

constexpr std::string_view sm90_config = R"(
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

constexpr std::string_view sm100_config = R"(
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

/// The kinds of node in the visitor. Each has CUTLASS's visitor as `Op`, the indices of the nodes that feed it as
/// `Inputs`, and a function `bind`, which makes the `Op`'s arguments from the library's. `Slot` indexes the latter.
constexpr std::string_view visitor_nodes = R"(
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
struct ScalarBroadcast : Leaf {
  using Op = evt::Sm90ScalarBroadcast<Element, cute::Stride<_0, _0, int64_t>>;
  static typename Op::Arguments bind(const Argument* all) {
    typename Op::Arguments bound{};
    bound.scalar_ptrs[0] = static_cast<const Element*>(all[Slot].data);
    cute::get<2>(bound.dScalar[0]) = all[Slot].batch_stride;
    return bound;
  }
};

template <int Slot, class Element>
struct RowBroadcast : Leaf {
  using Op = evt::Sm90RowBroadcast<0, Tile, Element, float, cute::Stride<_0, _1, int64_t>, 1>;
  static typename Op::Arguments bind(const Argument* all) {
    return {static_cast<const Element*>(all[Slot].data), Element(0), {_0{}, _1{}, all[Slot].batch_stride}};
  }
};

template <int Slot, class Element>
struct ColumnBroadcast : Leaf {
  using Op = evt::Sm90ColBroadcast<0, Tile, Element, float, cute::Stride<_1, _0, int64_t>, 1>;
  static typename Op::Arguments bind(const Argument* all) {
    return {static_cast<const Element*>(all[Slot].data), Element(0), {_1{}, _0{}, all[Slot].batch_stride}};
  }
};

template <int Slot, class Element>
struct AuxTensor : Leaf {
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
      for (int i = 0; i < int(Fragment::kElements); ++i)
        result[i] = preheat::fusion::device::evaluate<Output>(inputs[i]...);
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

// The topological visitor needs at least three nodes, so an epilogue with no loads and one output is a tree.
template <class Root>
struct Dag<Accumulator, Root> {
  using Op = evt::Sm90EVT<typename Root::Op, Accumulator::Op>;
  static typename Op::Arguments bind(const Argument*) { return {}; }
};
)";

// The entry does not call `can_implement`. collective.cpp has made the same checks already, and CUTLASS's own would
// reject valid problems: they multiply sizes in an int, and demand that block scales be packed along the batch. It
// passes no workspace, because the default tile schedulers need none.
constexpr std::string_view gemm_and_entry = R"(
using Epilogue = epilogue::collective::CollectiveBuilder<
    Arch, OpClass, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float, void, RowMajor, alignment<D>, D,
    RowMajor, alignment<D>, EpilogueSchedule, Visitor::Op>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Arch, OpClass, MainloopA, LayoutA, alignment<A>, MainloopB, LayoutB, alignment<B>, float, Tile, Cluster,
    gemm::collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>, MainloopSchedule>::CollectiveOp;
using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;
static_assert(Mainloop::DispatchPolicy::Stages >= 2 && Kernel::SharedStorageSize <= 227 * 1024);

// CUTLASS discards the runtime's error code. A lasting error, such as the wrong GPU or an earlier fault, shows again in
// any call, so this makes a harmless one.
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

/// Returns the declarations that depend on the problem. CUTLASS describes B as K by N, so a K-major B is `ColumnMajor`.
std::string render_types(const Problem& problem) {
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
      is_k_major(problem.a) ? "RowMajor" : "ColumnMajor", is_k_major(problem.b) ? "ColumnMajor" : "RowMajor", tile.m,
      tile.n, problem.is_nvfp4() ? 256 : 128 / size_of(problem.a.dtype), cluster.m, cluster.n,
      mainloop_schedule(problem), 1 + problem.loads.size(), first_store_slot(problem) + problem.stores.size() - 1);
}

/// Returns the text of one of our device headers, to be pasted into the source. An #include would not work: only
/// NVRTC's workers can see the embedded headers, and an in-memory header would become part of the key by which packs
/// find the library. The `#pragma once` is left out, since it draws a warning in a main file.
std::string pasted_header(std::string_view path) {
  constexpr std::string_view pragma = "#pragma once";
  std::string text(std::ranges::find(device_headers(), path, &DeviceHeader::path)->text);
  return text.erase(text.find(pragma), pragma.size());
}

/// Returns `evaluate<Output>`, which computes one element of one output. Every instantiation has all the steps; the
/// optimiser drops those that its output does not need, and merges those that several outputs share.
std::string render_evaluate(const Problem& problem) {
  return fmt::format(R"(
namespace preheat::fusion::device {{
template <int Output, class... Loads>
CUTLASS_DEVICE float evaluate(float acc, Loads... loads) {{
  [[maybe_unused]] const float in[]{{loads..., 0}};
  float out[{}];
{}  return out[Output];
}}
}}  // namespace preheat::fusion::device
)",
                     problem.stores.size(), render_steps(problem));
}

std::string render_load(const Tensor& load, std::size_t slot) {
  if (load.number) return fmt::format("Number<{}>", slot);
  return fmt::format("{}<{}, {}>", visitor_name(load.broadcast()), slot, short_name(load.dtype));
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
  return fmt::format("{}{}{}{}{}{}{}{}{}{}", cutlass_includes, pasted_header("fusion/elements.cuh"),
                     pasted_header("fusion/operations.cuh"), render_evaluate(problem), common_declarations,
                     render_types(problem), problem.is_nvfp4() ? sm100_config : sm90_config, visitor_nodes,
                     render_visitor(problem), gemm_and_entry);
}

}  // namespace preheat::fusion::collective
