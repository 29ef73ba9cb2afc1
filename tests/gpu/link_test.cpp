#include "cuda/binary/ptx.hpp"
#include "cuda/driver/module.hpp"
#include "gpu/gpu.hpp"

namespace preheat {
namespace {

constexpr const char* kernel_source = R"(__device__ int scale(int);
__device__ int shift(int);
extern __device__ int offset;
__device__ int untouched = 5;
extern "C" __global__ void k(int* p) { p[threadIdx.x] = shift(scale(p[threadIdx.x])) + offset; })";

TEST_F(Gpu, AKernelLinkedWithSeparateSourcesGivesTheRightValues) {
  const Input scale{"scale.cu", "__device__ int scale(int x) { return 3 * x; }"};
  const Input shift{"shift.cu", "__device__ int offset = 100; __device__ int shift(int x) { return x - 1; }"};
  const Input shift_cubin{"shift.cubin",
                          Compiler(settings).compile({.source = shift.bytes, .options = {.relocatable = true}}).code()};
  for (const bool lto : {true, false}) {
    for (const Input* second : {&shift, &shift_cubin}) {
      const Kernel kernel = program(kernel_source, {.lto = lto}).linked_with({scale, *second}).kernel("k");
      const Array<int> values({1, 2, 3});
      kernel.launch({.block = 3}, values.data());
      EXPECT_THAT(values.read(), ElementsAre(102, 105, 108));
      EXPECT_EQ(kernel.global("untouched").size, 4);
      if (!lto || second != &shift) continue;
      EXPECT_THAT(kernel.inspect_lto_ptx(), Not(HasSubstr("call")));
    }
  }
}

TEST_F(Gpu, ACubinCallsWhatOnlyLtoIrDefines) {
  const char* outer = "__device__ int inner(int); __device__ int outer(int x) { return inner(x) + 1; }";
  const Input cubin{"outer.cubin",
                    Compiler(settings).compile({.source = outer, .options = {.relocatable = true}}).code()};
  const char* source =
      "__device__ int outer(int); __device__ int inner(int x) { return 2 * x; } __global__ void k(int* p) { *p = "
      "outer(*p); }";
  const Array<int> value({20});
  program(source, {.lto = true}).linked_with({cubin}).kernel("k").launch({}, value.data());
  EXPECT_THAT(value.read(), ElementsAre(41));
}

TEST_F(Gpu, TheReportAgreesWithTheDriver) {
  const char* source =
      "extern \"C\" __global__ void k(float* p) { __shared__ float s[77]; volatile float v[30]; v[int(*p)] = 1;"
      "s[threadIdx.x] = v[3]; __syncthreads(); *p = s[5]; }";
  for (const bool lto : {false, true}) {
    const Kernel kernel = program(source, {.lto = lto}).kernel("k");
    const ContextScope context;
    CUfunction function = Module::of(kernel.artifact())->function(context, "k");
    const auto attribute = [&](CUfunction_attribute which) {
      int value = -1;
      context.driver().cuFuncGetAttribute(&value, which, function);
      return static_cast<std::uint32_t>(value);
    };
    const KernelReport report = inspect(kernel.artifact()).kernels.at(0);
    EXPECT_EQ(report.registers, attribute(CU_FUNC_ATTRIBUTE_NUM_REGS));
    EXPECT_EQ(report.shared_bytes, attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
    EXPECT_EQ(report.stack_bytes, attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
  }
}

TEST_F(Gpu, PtxThatIsNewerThanTheDriverRunsOnceItIsAssembled) {
  settings.cuda_root = own_directory() / "../../.deps/cuda-13.5";
  const int driver = Driver::get().version;
  if (!is_folder(*settings.cuda_root) || driver / 1000 != 13 || driver >= 13050)
    GTEST_SKIP() << "needs CUDA 13.5 from `make test`, and an older driver of CUDA 13";
  const Compiler compiler(settings);
  const Artifact ptx = compiler.compile(
      {.source = std::string("__device__ int g = 7;") + add_source, .kernels = {"add"}, .emit = Emit::ptx});
  ASSERT_GT(ptx_isa(ptx.code()), ptx_isa_of_cuda(driver));
  const Kernel kernel(ptx, "add", compiler);
  const Array<int> sum({1});
  kernel.launch({.block = 4}, sum.data(), 10);
  EXPECT_THAT(sum.read(), ElementsAre(41));
  EXPECT_EQ(kernel.global("g").size, 4);
}

TEST_F(Gpu, WhatNvccBuildsRuns) {
  const std::string source = std::string(add_source) + R"(
extern "C" int run(int* p) { add<<<2, 4>>>(p, 10); return cudaDeviceSynchronize(); })";
  const Compiler compiler(settings);
  const Array<int> sum({1});
  const Library library(compiler.compile({.source = source, .emit = Emit::library, .backend = Backend::nvcc}));
  EXPECT_EQ(library.function<int(int*)>("run")(sum.data()), 0);
  Program({.source = source, .backend = Backend::nvcc}, compiler).kernel("add").launch({.block = 2}, sum.data(), 100);
  EXPECT_THAT(sum.read(), ElementsAre(281));
}

}  // namespace
}  // namespace preheat
