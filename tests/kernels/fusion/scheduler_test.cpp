// Binding and scheduling, which need neither a GPU nor a compiler.
#include "kernels/fusion/scheduler.hpp"

#include <deque>
#include <map>
#include <set>

#include <fmt/format.h>

#include "kernels/fusion/binding.hpp"
#include "kernels/fusion/input_description.hpp"
#include "kernels/fusion/memory.hpp"
#include "support/sandbox.hpp"

namespace preheat::fusion {
namespace {

using testing::Pair;

constexpr const char* layer = "silu(x @ w.T + bias) * r";

/// An expression with described inputs, which lie 2^40 bytes apart, as its outputs do.
struct Case {
  Case(std::string_view expression, const std::vector<std::string>& types) : graph(Graph::parse(expression)) {
    for (const std::string& type : types) {
      inputs.push_back(described.emplace_back("it", type).input());
      if (auto* array = std::get_if<ArrayView>(&inputs.back())) array->data = address(inputs.size());
    }
  }

  static char* address(std::size_t place) { return std::bit_cast<char*>(place << 40); }
  ArrayView& input(std::size_t index) { return std::get<ArrayView>(inputs[index]); }
  ArrayView& output(std::size_t index) {
    if (outputs.empty()) {
      types = Fusion(graph).output_types(inputs);
      for (const ArrayType& type : types) outputs.push_back({address(100 + outputs.size()), type.dtype, type.shape});
    }
    return outputs[index];
  }

  [[nodiscard]] FusionPlan plan(FusionOptions options = {}) const {
    if (options.arch.empty()) options.arch = "sm_90";
    return Fusion(graph, options).explain(inputs, outputs);
  }
  [[nodiscard]] std::string complaint() const {
    return error_of([&] { static_cast<void>(plan()); }).message();
  }
  Problem problem() {
    lowered = std::get<LoweredGraph>(lower(graph));
    return fusion::bind(graph, lowered, inputs, outputs);
  }
  std::string memory_complaint(bool in_place = true) {
    try {
      check_memory(problem(), in_place);
      return "";
    } catch (const Error& error) {
      return error.message();
    }
  }

  Graph graph;
  LoweredGraph lowered;
  std::deque<InputDescription> described;
  std::vector<FusionInput> inputs;
  std::vector<ArrayType> types;
  std::vector<ArrayView> outputs;
};

Case layer_of(std::int64_t m, std::int64_t n, std::int64_t k, std::string_view batch = "") {
  return {layer,
          {fmt::format("bf16[{}{},{}]", batch, m, k), fmt::format("bf16[{},{}]", n, k), fmt::format("f32[{}]", n),
           fmt::format("bf16[{}{},{}]", batch, m, n)}};
}

TEST(Scheduler, EachExecutorAcceptsOrGivesItsReason) {
  const Case usual = layer_of(4096, 4096, 4096);
  EXPECT_EQ(to_string(usual.plan()),
            "hopper: chosen, with tile=128x256,cluster=2x1,stages=4,group=8\n"
            "collective: it is off unless enabled\n"
            "portable: accepts too");
  EXPECT_THAT(usual.plan({.enable = {Executor::collective}}).reasons, IsEmpty());
  EXPECT_EQ(usual.plan({.disable = {Executor::hopper}}).executor, Executor::portable);
  EXPECT_EQ(usual.plan({.enable = {Executor::collective}, .disable = {Executor::hopper}}).executor,
            Executor::collective);
  EXPECT_EQ(usual.plan({.force = Executor::collective}).reasons.at(Executor::hopper), "collective is forced");
  EXPECT_EQ(usual.plan({.arch = "sm_80"}).reasons.at(Executor::hopper), "it needs sm_90, and the target is sm_80");
  EXPECT_FALSE(usual.plan({.arch = "sm_75"}).executor);
  EXPECT_THAT(
      error_of([&] { Fusion(usual.graph, {.disable = {Executor::hopper}, .force = Executor::hopper}); }).message(),
      HasSubstr("hopper is both disabled and forced"));
}

TEST(Scheduler, WhatTmaCannotAddressGoesToPortable) {
  const auto reason = [](const Case& given) {
    const FusionPlan plan = given.plan();
    EXPECT_EQ(plan.executor, Executor::portable);
    return plan.reasons.at(Executor::hopper);
  };
  EXPECT_THAT(reason(layer_of(64, 64, 63)), HasSubstr("x has one of 126"));
  EXPECT_THAT(reason(layer_of(64, 64, 0)), HasSubstr("an N and a K of 8 or more"));
  EXPECT_THAT(reason(layer_of(std::int64_t{1} << 31, 8, 8)), HasSubstr("2^31"));
  // Its store would run past the end of the row.
  EXPECT_THAT(reason(layer_of(1, 9, 64)), HasSubstr("the output has 18 bytes along N"));
  Case shifted = layer_of(64, 64, 64);
  shifted.input(3).data = Case::address(9) + 2;
  EXPECT_THAT(reason(shifted), HasSubstr("that of r is not"));
  EXPECT_THAT(reason({"scaled_matmul(a, b, 1, 1)", {"e4m3[64,64]", "e4m3[64,64]"}}),
              HasSubstr("b is not contiguous along K"));
  EXPECT_THAT(reason({"scaled_matmul(a, b.T, s, s.T)", {"e2m1x2[64,32]", "u8[64,32]", "e4m3[64,4]"}}),
              HasSubstr("NVFP4"));
}

TEST(Scheduler, AGraphThatNoneTakesIsAnErrorWithEveryReason) {
  for (const auto& [expression, reason] : std::initializer_list<std::pair<const char*, const char*>>{
           {"x @ w @ w", "it takes one matmul, and the graph has 2"},
           {"x + w", "it takes one matmul, and the graph has 0"},
           {"x @ w + w @ x", "a gated layer may have two that share their first operand"},
           {"rsqrt(sum(x @ w))", "sum is a reduction, which can only be an output"},
           {"h = x @ w; h, chunk(h, 2)", "it cannot use a matmul both whole and in halves"},
           {"chunk(chunk(x @ w, 2)[0], 2)[1]", "it can split a computed value only once"},
           {"chunk(x @ w + x @ w.T, 2)", "it has two accumulators"},
           {"(x @ w).T", "it can transpose only inputs"},
           {"2 * x @ w", "write alpha * (a @ b)"},
           {"x @ w, relu(x)", "output 2 does not depend on the matmul"}}) {
    const Case given(expression, {"f16[8,8]", "f16[8,8]"});
    EXPECT_THAT(given.plan().reasons, ElementsAre(Pair(Executor::hopper, HasSubstr(reason)), testing::_,
                                                  Pair(Executor::portable, HasSubstr(reason))));
    EXPECT_THAT(error_of([&] { Fusion(given.graph).run(given.inputs, {}); }).message(),
                AllOf(HasSubstr("no executor takes this fusion"), HasSubstr(reason)));
  }
}

TEST(Scheduler, TheHeuristicFillsTheGpu) {
  EXPECT_THAT(layer_of(2048, 2048, 2048).plan().schedule, HasSubstr("tile=128x256"));
  EXPECT_THAT(layer_of(16384, 3072, 768).plan().schedule, HasSubstr("tile=128x192"));
  EXPECT_THAT(layer_of(16, 4096, 4096).plan().schedule, HasSubstr("tile=64x"));
  EXPECT_THAT(layer_of(16, 256, 65536).plan().schedule, HasSubstr("split=8"));
  EXPECT_THAT(layer_of(16, 256, 65536).plan({.arch = "sm_80"}).schedule, HasSubstr("split="));
  // A batch of single rows is one matrix.
  EXPECT_EQ(layer_of(1, 4096, 4096, "64,64,").plan().schedule, layer_of(4096, 4096, 4096).plan().schedule);
}

TEST(Scheduler, AHeavyEpilogueGetsATileThatLeavesItRegisters) {
  const Case gradient("x @ w.T * (0.5 * (1 + erf(r * 0.7)) + r * exp(r * r * -0.5) * 0.4)",
                      {"bf16[16384,768]", "bf16[3072,768]", "bf16[16384,3072]"});
  EXPECT_THAT(gradient.plan().schedule, HasSubstr("tile=128x128"));
}

TEST(Scheduler, TheCostsByWhichReleasedKernelsWereLaidOutStay) {
  const std::map<std::string, int> costs{{"h", 0},
                                         {"h + b", 2},
                                         {"h - 1", 1},
                                         {"h * 2", 1},
                                         {"h / 3", 5},
                                         {"-h", 1},
                                         {"abs(h)", 1},
                                         {"exp(h)", 4},
                                         {"tanh(h)", 13},
                                         {"sigmoid(h)", 4},
                                         {"relu(h)", 1},
                                         {"silu(h)", 5},
                                         {"gelu(h)", 22},
                                         {"gelu_tanh(h)", 8},
                                         {"clamp(h, 0, 1)", 2},
                                         {"cast(h, f16) + 1", 3},
                                         {"to_nvfp4(h)", 14},
                                         {"to_blocked_nvfp4(h)", 14}};
  for (const auto& [epilogue, cost] : costs)
    EXPECT_EQ(std::get<LoweredGraph>(lower(Graph::parse("h = x @ w; " + epilogue))).cost, cost) << epilogue;
}

TEST(Scheduler, AScheduleCanBeChosenInPart) {
  const Case usual = layer_of(4096, 4096, 4096);
  EXPECT_EQ(usual.plan({.schedule = "tile=64x64, cluster=1x2,stages=3,group=2"}).schedule,
            "tile=64x64,cluster=1x2,stages=3,group=2");
  EXPECT_EQ(layer_of(1, 64, 64).plan({.schedule = "tile=128x256"}).executor, Executor::hopper);
  EXPECT_EQ(usual.plan({.schedule = usual.plan().schedule}).schedule, usual.plan().schedule);
  EXPECT_THAT(usual.plan({.schedule = "tile=128x256,stages=5"}).reasons.at(Executor::hopper),
              HasSubstr("no such schedule"));
  const Case narrow = layer_of(16, 256, 65536);
  EXPECT_EQ(narrow.plan({.schedule = narrow.plan().schedule}).schedule, narrow.plan().schedule);
  EXPECT_THAT(narrow.plan({.schedule = "split=3"}).schedule, testing::EndsWith(",split=3"));
  EXPECT_THAT(narrow.plan({.schedule = "cluster=1x1"}).schedule, testing::Not(HasSubstr("split")));
  EXPECT_FALSE(layer_of(16, 256, 64).plan({.schedule = "split=2"}).executor);
  for (const char* wrong : {"split=0", "tile=128", "stages=1", "group=0", "tiles=64x64", "cluster=2x-1"})
    EXPECT_THAT(error_of([&] { Fusion(usual.graph, {.schedule = wrong}); }).message(), HasSubstr("a schedule"));
}

TEST(Scheduler, TheTunersCandidatesHaveDistinctNames) {
  for (const char* fixed : {"", "stages=4", "tile=64x64,cluster=1x1"}) {
    for (const int m : {16, 200, 4096}) {
      Case given = layer_of(m, 4096, 4096);
      const Problem problem = given.problem();
      const Scheduler scheduler({.schedule = fixed});
      const Machine machine{{90, ""}, 132};
      std::set<std::string> names;
      for (const KernelChoice& choice : scheduler.candidates(problem, machine, scheduler.pick(problem, machine)))
        EXPECT_TRUE(names.insert(to_string(choice.schedule)).second) << to_string(choice.schedule);
    }
  }
}

TEST(Scheduler, NoKernelIsCompiledAheadForAnExecutorThatTheScheduleRulesOut) {
  Case given = layer_of(100, 128, 128);
  for (const char* fixed : {"tile=64x64,stages=4", "cluster=2x1"}) {
    for (const auto& set : Scheduler({.schedule = fixed}).all_kernels(given.problem(), {{90, ""}, 132}))
      EXPECT_EQ(set.generator, &hopper_generator());
  }
}

TEST(Scheduler, MoreTensorMapsThanTheParametersHoldGoToPortable) {
  std::string sum = "x @ w.T";
  std::vector<std::string> types{"f16[64,64]", "f16[128,64]"};
  for (int i = 0; i < 14; ++i) {
    sum += fmt::format(" + c{}", i);
    types.emplace_back("f16[64,128]");
  }
  const FusionPlan plan = Case("g, u = chunk(" + sum + ", 2); g * u", types).plan();
  EXPECT_EQ(plan.executor, Executor::portable);
  EXPECT_THAT(plan.reasons.at(Executor::hopper), HasSubstr("do not fit in a kernel's parameters"));
}

TEST(Scheduler, AllSizesMapToOneSmallSetOfKernels) {
  const Scheduler scheduler({});
  const auto spec_of = [](const Problem& problem, const KernelChoice& pick) {
    return pick.generator->spec(problem, pick.schedule);
  };
  for (const std::string layout : {"x @ w.T", "x.T @ w"}) {
    const auto make = [&](int batch, int m, int n, int k) {
      const auto matrix = [&](int rows) {
        return layout[1] == '.' ? fmt::format("{},{}]", k, rows) : fmt::format("{},{}]", rows, k);
      };
      return Case(
          layout + " * each + rows * columns + r",
          {fmt::format("f16[{},{}", batch, matrix(m)), "f16[" + matrix(n), fmt::format("f32[{},1,{}]", batch, n),
           fmt::format("f32[{},1]", m), fmt::format("f16[{}]", n), fmt::format("f16[{},{},{}]", batch, m, n)});
    };
    Case example = make(2, 100, 100, 100);
    std::set<std::string> specs;
    for (const Scheduler::KernelSet& set : scheduler.all_kernels(example.problem(), {{90, ""}, 132})) {
      for (const Schedule& schedule : set.schedules) specs.insert(spec_of(set.problem, {set.generator, schedule}));
    }
    EXPECT_LE(specs.size(), 40);
    for (int code = 0; code < 3 * 6 * 6 * 6; ++code) {
      constexpr std::array sizes{1, 8, 33, 256, 3072, 16384};
      Case given = make(std::array{1, 2, 500}.at(code % 3), sizes.at(code / 3 % 6), sizes.at(code / 18 % 6),
                        sizes.at(code / 108));
      const Problem problem = given.problem();
      const std::string spec = spec_of(problem, scheduler.pick(problem, {{90, ""}, code % 2 == 0 ? 132 : 16}));
      ASSERT_TRUE(specs.contains(spec)) << spec;
    }
  }
}

TEST(Binding, OutputsFollowTheOperandsAndTheCasts) {
  Case given("h = a @ b; h, cast(h, e5m2), to_nvfp4(h), to_blocked_nvfp4(h)[1]", {"f16[2,3,130,8]", "f16[8,80]"});
  given.output(0);
  EXPECT_THAT(
      given.types,
      ElementsAre(ArrayType{Dtype::float16, {2, 3, 130, 80}}, ArrayType{Dtype::float8_e5m2, {2, 3, 130, 80}},
                  ArrayType{Dtype::float4_e2m1fn_x2, {2, 3, 130, 40}}, ArrayType{Dtype::float8_e4m3fn, {2, 3, 130, 5}},
                  ArrayType{Dtype::float8_e4m3fn, {2, 3, 2048}}));
}

TEST(Binding, ReductionsKeepTheirAxisAndAreF32UnlessCast) {
  Case given("g, u = chunk(a @ b, 2); h = g * u; sum(h), amax(h, 1), cast(sum(h, 2), f16), to_block_scaled_fp8(h)",
             {"f16[3,130,8]", "f16[8,400]"});
  given.output(0);
  EXPECT_THAT(given.types,
              ElementsAre(ArrayType{Dtype::float32, {3, 130, 1}}, ArrayType{Dtype::float32, {3, 1, 200}},
                          ArrayType{Dtype::float16, {3, 130, 1}}, ArrayType{Dtype::float8_e4m3fn, {3, 130, 200}},
                          ArrayType{Dtype::float32, {3, 130, 2}}));
}

TEST(Binding, TheHalvesOfAStackedWeightAreViewsOfIt) {
  for (const char* expression :
       {"g, u = chunk(x @ w.T, 2); silu(g) * u", "t = x; g, u = chunk(w, 2, 0); silu(x @ g.T) * (x @ u.T)"}) {
    Case given(expression, {"f16[5,64]", "f16[48,64]"});
    const Problem problem = given.problem();
    EXPECT_EQ(problem.n, 24);
    EXPECT_EQ(problem.b.data, Case::address(2));
    EXPECT_EQ(problem.second_b.value_or(Tensor{}).data, Case::address(2) + std::ptrdiff_t{24} * 64 * 2);
  }
}

TEST(Binding, TheShapesOfFp8ScalesSayWhetherTheyAreForBlocks) {
  const auto has_blocks = [](const char* a, const char* b, const char* sa, const char* sb) {
    return Case("scaled_matmul(a, b.T, sa, sb)", {a, b, sa, sb}).problem().has_fp8_block_scales();
  };
  EXPECT_TRUE(has_blocks("e4m3[5,300]", "e4m3[200,300]", "f32[5,3]", "f32[3,2]"));
  EXPECT_TRUE(has_blocks("e4m3[5,128]", "e4m3[200,128]", "f32[5,1]", "f32[1,2]"));
  EXPECT_FALSE(has_blocks("e4m3[5,128]", "e4m3[200,128]", "f32[5,1]", "f32[1,200]"));
  EXPECT_FALSE(has_blocks("e4m3[5,128]", "e4m3[200,128]", "f32[5,1]", "f32[1,1]"));
  EXPECT_FALSE(has_blocks("e4m3[5,300]", "e4m3[200,300]", "f32[5,1]", "f32[1,200]"));
}

TEST(Binding, AWrongInputIsNamed) {
  constexpr const char* grouped = "grouped_matmul(a, b, ends) + c";
  constexpr const char* gated_fp8 = "g, u = chunk(scaled_matmul(a, b.T, sa, sb), 2); g * u";
  constexpr const char* scaled = "scaled_matmul(a, b.T, sa, sb)";
  for (const auto& [expression, types, complaint] :
       std::initializer_list<std::tuple<const char*, std::vector<std::string>, const char*>>{
           {"a @ b.T", {"f16[4,8]", "f16[8,4]"}, "a is f16[4, 8] and b.T is f16[4, 8]; the columns of the first"},
           {"a @ b", {"f32[8,8]", "f32[8,8]"}, "a is f32[8, 8]; a matmul takes f16 or bf16"},
           {"a @ b", {"f16[8,8]", "bf16[8,8]"}, "must be of one type"},
           {"a @ b", {"f16[8,8]", "e4m3[8,8]"}, "b is e4m3[8, 8]; a matmul takes f16 or bf16, and scaled_matmul"},
           {"a @ b", {"number", "f16[8,8]"}, "a is a number; a matmul's operand has two dimensions"},
           {"a @ b", {"f16[2,8,8]", "f16[3,8,8]"}, "their batches do not match"},
           {"a @ b", {"f16[2,1,8,8]", "f16[3,8,8]"}, "a is f16[2, 1, 8, 8] with strides"},
           {"a @ b", {"f16[9999999999,8]", "f16[8,9999999999]"}, "at most 2^48 elements"},
           {"a @ b", {"f16[8,8]"}, "the fusion takes 2 inputs (a, b), and was given 1"},
           {"a @ a + c", {"f16[8,8]", "f16[7]"}, "c is f16[7], which does not broadcast to the matmul's [8, 8]"},
           {"a @ a + c", {"f16[8,8]", "f16[2,8,8]"}, "c is f16[2, 8, 8], which does not broadcast"},
           {"a @ a + c", {"f16[8,8]", "i32[8]"}, "c is i32[8]; expected f32"},
           {"sum(a @ a, 0)", {"f16[2,8,8]"}, "is a sum along axis 0 of 3; only the last two axes can be reduced"},
           {"amax(a @ b)", {"f16[8,8]", "f16[8,0]"}, "the output is the largest of no values"},
           {"chunk(a @ a, 2, 0)[0]", {"f16[8,8]"}, "a computed value can be split only along its last axis"},
           {"chunk(a @ b, 2)[0]", {"f16[8,8]", "f16[8,7]"}, "b is f16[8, 7], which cannot be split in two"},
           {"chunk(a @ a + c, 2)[0]", {"f16[8,8]", "f16[2]"}, "half of c is f16[1], which does not broadcast"},
           {"(a @ b) * (a @ c)", {"f16[8,8]", "f16[8,8]", "f16[8,1]"}, "the weights of a gated layer must be alike"},
           {grouped, {"f16[8,8]", "f16[8,8]", "i32[1]", "number"}, "a grouped matmul takes [M, K] and [G, K, N]"},
           {grouped, {"f16[8,8]", "f16[3,8,8]", "i64[3]", "number"}, "ends is i64[3]; expected i32[3]"},
           {grouped, {"f16[8,8]", "f16[3,8,8]", "i32[3]", "f16[3,8,8]"}, "a row for each group, [3, 1, 8]"},
           {scaled, {"e4m3[4,256]", "e4m3[256,256]", "f32[4,2]", "number"}, "so b needs one for each 128x128"},
           {gated_fp8, {"e4m3[4,256]", "e4m3[400,256]", "f32[4,2]", "f32[2,4]"}, "only between two blocks"},
           {gated_fp8, {"e4m3[4,64]", "e4m3[200,64]", "f32[4,1]", "f32[1,2]"}, "only between two blocks"},
           {"to_nvfp4(a @ a)", {"f16[8,8]"}, "output 1 is NVFP4, in blocks of 16 columns, and there are 8"},
           {scaled, {"f16[4,8]", "f16[6,8]", "number", "number"}, "a is f16[4, 8]; a scaled matmul takes"},
           {scaled, {"e4m3[4,8]", "e5m2[6,8]", "f32[1,6]", "number"}, "sa is f32[1, 6]; the scale of a must be"},
           {scaled, {"e4m3[4,8]", "e5m2[4,8]", "f32[4]", "f32[4,1]"}, "sb is f32[4, 1]; the scale of b must be"},
           {scaled, {"e4m3[4,8]", "e5m2[6,8]", "bf16[]", "number"}, "sa is bf16[]"},
           {scaled, {"u8[4,12]", "u8[6,12]", "e4m3[4,1]", "e4m3[1,6]"}, "so K is 24; NVFP4 has blocks of 16"},
           {scaled,
            {"u8[4,16]", "u8[6,16]", "e4m3[512]", "e4m3[6,2]"},
            "sb is e4m3[6, 2]; the scales of b must be e4m3[2, 6], or e4m3[512] in the blocked layout"}})
    EXPECT_THAT(Case(expression, types).complaint(), HasSubstr(complaint));
}

TEST(Binding, AWrongOutputIsNamed) {
  Case given("a @ a, relu(a @ a)", {"f16[8,8]"});
  given.output(1).dtype = Dtype::float32;
  EXPECT_EQ(given.complaint(), "output 2 is f32[8, 8]; expected f16[8, 8], or a cast at the end of the graph");
  given.output(1) = given.output(0);
  given.output(1).read_only = true;
  EXPECT_EQ(given.complaint(), "output 2 is read-only");
  given.output(1).read_only = false;
  given.output(1).device = 1;
  given.input(0).device = 0;
  EXPECT_EQ(given.complaint(), "a is on device 0, and output 2 on 1");
}

TEST(Binding, OutputsMayOverlapOnlyTheVeryInputThatTheyReplace) {
  Case given("a @ b + c, a @ b", {"f16[8,8]", "f16[8,8]", "f16[8,8]"});
  const auto with_second_at = [&](void* data) {
    given.output(1).data = data;
    return given.memory_complaint();
  };
  char* const first = static_cast<char*>(given.output(0).data);
  EXPECT_EQ(with_second_at(first + 128), "");
  EXPECT_EQ(with_second_at(first + 126), "output 2 overlaps output 1");
  EXPECT_EQ(with_second_at(first), "output 2 overlaps output 1");
  EXPECT_EQ(with_second_at(given.input(1).data), "output 2 overlaps b");
  EXPECT_EQ(with_second_at(Case::address(3) + 16), "output 2 overlaps c");
  EXPECT_EQ(with_second_at(nullptr), "output 2 has no memory");
  EXPECT_EQ(with_second_at(given.input(2).data), "");
  EXPECT_THAT(given.memory_complaint(false), HasSubstr("output 2 is c, which tuning would change"));

  // The halves of one wide array.
  constexpr std::array<std::int64_t, 2> wide{16, 1};
  given.output(0).strides = given.output(1).strides = wide;
  EXPECT_EQ(with_second_at(first + 16), "");
  EXPECT_EQ(with_second_at(first + 18), "output 2 overlaps output 1");
  EXPECT_EQ(with_second_at(given.input(2).data), "output 2 overlaps c");
  for (const auto& strides : {std::array<std::int64_t, 2>{0, 1}, {7, 1}, {-7, 1}}) {
    given.output(0).strides = strides;
    EXPECT_EQ(given.memory_complaint(), "the elements of output 1 overlap each other");
  }
}

}  // namespace
}  // namespace preheat::fusion
