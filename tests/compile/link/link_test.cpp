#include "support/cache_sandbox.hpp"

namespace preheat {
namespace {

constexpr const char* caller =
    "__device__ int twice(int); extern \"C\" __global__ void k(int* out) { *out = twice(350); }\n";
const Input callee{"twice.cu", "__device__ int twice(int x) { return 2 * x; }\n"};

class Linking : public CacheSandbox {
 protected:
  [[nodiscard]] Request linking(std::vector<Input> inputs, bool lto = true) const {
    Request link = request(caller);
    link.kernels = {"k"};
    link.emit = Emit::cubin;
    link.options.lto = lto;
    link.inputs = std::move(inputs);
    return link;
  }
  [[nodiscard]] Input compiled(const Input& source, Emit emit) const {
    return {source.name + "." + std::string(to_string(emit)),
            anew({.source = source.bytes, .options = {.arch = "sm_90", .relocatable = true}, .emit = emit}).code()};
  }
};

TEST_F(Linking, AProgramsDependenciesAreInlined) {
  const Program program = Program::from_source(caller, {.arch = "sm_90", .lto = true}, Compiler(settings));
  for (const Input& dependency : {callee, compiled(callee, Emit::ltoir)}) {
    const Kernel kernel = program.linked_with({dependency}).kernel("k");
    EXPECT_THAT(kernel.inspect_lto_ptx(), AllOf(HasSubstr("700"), Not(HasSubstr("call"))));
    EXPECT_EQ(kernel.symbol().parameters.at(0).type, "int*");
  }
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(Linking, WhatIsNotLtoIrIsLinkedAndNamedInAWarning) {
  const Input other = compiled({"other.cu", "__device__ int other() { return 1; }"}, Emit::ptx);
  const Kernel kernel(anew(linking({compiled(callee, Emit::cubin), other})), "k", Compiler(settings));
  EXPECT_THAT(kernel.inspect_lto_ptx(), HasSubstr("call"));
  EXPECT_THAT(warnings(),
              ElementsAre(HasSubstr("twice.cu.cubin is not LTO-IR"), HasSubstr("other.cu.ptx is not LTO-IR")));
}

TEST_F(Linking, ACubinMayCallWhatOnlyLtoIrDefines) {
  const Input user = compiled(
      {"user.cu", "__device__ int twice(int); __global__ void other(int* p) { *p = twice(*p); }"}, Emit::cubin);
  EXPECT_EQ(inspect(anew(linking({callee, user}))).kernels.size(), 2);
  const Input needy =
      compiled({"needy.cu", "__device__ int gone(); __global__ void other(int* p) { *p = gone(); }"}, Emit::cubin);
  EXPECT_THAT(error_of([&] { anew(linking({needy, callee})); }).message(),
              testing::EndsWith("gone(), used in needy.cu.cubin"));
}

TEST_F(Linking, WithoutLtoThereIsNoPtxAndTheErrorSaysHowToGetIt) {
  Request plain = linking({callee}, false);
  EXPECT_THAT(error_of([&] { return Kernel(anew(plain), "k").inspect_lto_ptx(); }).message(),
              HasSubstr("Options::lto"));
  plain.emit = Emit::ptx;
  EXPECT_THAT(error_of([&] { anew(plain); }).message(), HasSubstr("Options::lto"));
}

TEST_F(Linking, ThePtxHasTheOptionsOfTheRealLink) {
  Request divide = request("extern \"C\" __global__ void k(float* p) { p[0] = p[1] / p[2]; }");
  divide.options.lto = true;
  EXPECT_THAT(anew(divide).code(), HasSubstr("div.rn"));
  divide.options.flags = {"-prec-div", "true", "--ftz", "true", "--maxrregcount", "32"};
  EXPECT_THAT(anew(divide).code(), HasSubstr("div.rn.ftz"));
  divide.options.flags.clear();
  divide.options.fast_math = true;
  EXPECT_THAT(anew(divide).code(), HasSubstr("div.approx.ftz"));
  divide.options.line_info = true;
  EXPECT_THAT(anew(divide).code(), HasSubstr(".loc"));
}

TEST_F(Linking, SourcesAndTheLinkAreCachedApartAndNeverStale) {
  Request link =
      linking({{"twice.cu", "#include <h.h>\n__device__ int twice(int x) { int unused; return VALUE * x; }\n"}});
  link.emit = Emit::ptx;
  const Artifact first = anew(link);
  EXPECT_THAT(first, stores(3850, Origin::compiler));
  EXPECT_THAT(first.record().ms,
              AllOf(testing::Contains(testing::Key("compile")), testing::Contains(testing::Key("link"))));
  const Counters before = counters();
  const Artifact hit = anew(link);
  EXPECT_THAT(hit, stores(3850, Origin::disk));
  EXPECT_THAT(hit.log(), AllOf(first.log(), HasSubstr("twice.cu(2): warning")));
  EXPECT_EQ(counters().workers_started, before.workers_started);
  settings.pch = PchMode::off;
  set_value(10);
  EXPECT_THAT(anew(link), stores(3500, Origin::compiler));
  EXPECT_EQ(counters().compiles, before.compiles + 2);
}

TEST_F(Linking, APackServesTheWholeLinkWithItsPtxAndFacts) {
  Request link = linking({callee});
  link.facts = {"sizeof(long)"};
  PackCapture capture(folder / "k.pack");
  const Artifact made = anew(link);
  EXPECT_EQ(capture.finish(), 1);
  const PackScope scope(Pack::open(folder / "k.pack"), PackMode::required);
  settings.cuda_root = folder / "nowhere";
  const Artifact served = anew(link);
  EXPECT_EQ(Kernel(served, "k").inspect_lto_ptx(), Kernel(made, "k").inspect_lto_ptx());
  EXPECT_EQ(served.fact("sizeof(long)"), 8);
  EXPECT_EQ(inspect(served), inspect(made));
  link.inputs[0].bytes += ' ';
  EXPECT_THAT(error_of([&] { anew(link); }).message(), HasSubstr("differs in input"));
}

TEST_F(Linking, SymbolsAtFaultAreNamedWithTheirInputs) {
  const Input middle{
      "middle.cu", "namespace ns { __device__ int gone(float); }\n__device__ int twice(int x) { return ns::gone(x); }"};
  const Input variable{"variable.cu", "extern __device__ int absent; __device__ int twice(int) { return absent; }"};
  const Input again{"again.cu", callee.bytes};
  const Compiler compiler(settings);
  for (const bool lto : {true, false}) {
    const auto message = [&](std::vector<Input> inputs) {
      const Error error = error_of([&] { return compiler.compile(linking(std::move(inputs), lto)); });
      EXPECT_EQ(error.kind(), ErrorKind::link);
      return error.message();
    };
    EXPECT_THAT(message({{"idle.cu", "__device__ void idle() {}"}}),
                testing::EndsWith("undefined symbol twice(int), used in kernel.cu"));
    EXPECT_THAT(message({middle}), testing::EndsWith("undefined symbol ns::gone(float), used in middle.cu"));
    EXPECT_THAT(message({variable}), testing::EndsWith("undefined symbol absent, used in variable.cu"));
    EXPECT_THAT(message({callee, again}), AllOf(HasSubstr("duplicate symbol twice(int)"), HasSubstr("again.cu")));
    EXPECT_THAT(message({callee, compiled(again, Emit::cubin)}),
                AllOf(HasSubstr("duplicate symbol twice(int)"), HasSubstr("again.cu")));
    Input with_builtin = compiled(again, Emit::ptx);
    with_builtin.bytes += ".visible\n.func norm() { ret; }\n";
    EXPECT_THAT(message({callee, with_builtin}), HasSubstr("duplicate symbol twice(int)"));
    EXPECT_EQ(compiler.compile(linking({callee}, lto)).emit(), Emit::cubin);
  }
}

TEST_F(Linking, ABatchFailsOneLinkAloneAndCancellingStopsItsSources) {
  const Compiler compiler(settings);
  const std::uint64_t failures = counters().failures;
  const auto jobs =
      compiler.submit_all({linking({callee}), linking({{"bad.cu", "oops"}}), linking({{"slow.cu", endless().source}})});
  EXPECT_FALSE(jobs[0].get().code().empty());
  EXPECT_THAT(error_of([&] { return jobs[1].get(); }).message(), HasSubstr("bad.cu did not compile"));
  const pid_t worker = busy_worker();
  jobs[2].cancel();
  EXPECT_TRUE(eventually([&] { return !is_folder("/proc/" + std::to_string(worker)); }));
  EXPECT_EQ(counters().failures, failures + 2);
}

TEST_F(Linking, KernelsOfCompiledInputsAreFoundByNameWithWhatIsKnownOfTheirParameters) {
  const Input kernels = compiled({"k.cu",
                                  "template <class T> __global__ void t(const T*, unsigned char) {} template "
                                  "__global__ void t(const float*, unsigned char);\n"
                                  "extern \"C\" __global__ void c(int*, short) {}"},
                                 Emit::ptx);
  Request link{.source = kernels.bytes, .kernels = {"t<float>", "c"}, .options = {.arch = "sm_90"}};
  const Artifact artifact = anew(link);
  EXPECT_THAT(artifact.kernels().at("t<float>").parameters,
              ElementsAre(Parameter{"float const*", TypeKind::pointer, 8, TypeKind::floating_point, 4, true},
                          Parameter{"unsigned char", TypeKind::unsigned_integer, 1}));
  EXPECT_THAT(artifact.kernels().at("c").parameters.at(1), (Parameter{"2-byte value", TypeKind::none, 2}));
  link.kernels = {"d"};
  EXPECT_THAT(error_of([&] { anew(link); }).message(), HasSubstr("no kernel 'd'; it has void t<float>("));
}

}  // namespace
}  // namespace preheat
