#include <thread>

#include "gpu/gpu.hpp"
#include "util/library.hpp"

namespace preheat {
namespace {

class Contexts : public Gpu {
 protected:
  static bool adds(const Kernel& add) {
    const Array<int> sum({1});
    add.launch({}, sum.data(), 2);
    return sum.read()[0] == 3;
  }
  static CUcontext current() {
    CUcontext context = nullptr;
    Driver::get().cuCtxGetCurrent(&context);
    return context;
  }
};

// First in its file and in the program's order of files, since it needs a process that has not used the GPU.
TEST_F(Contexts, AForkBeforeTheFirstLaunchWorksAndOneAfterItSaysWhy) {
  ASSERT_THAT(read_file_or_empty("/proc/self/maps"), Not(HasSubstr("libcuda.")));
  const Program source = program(add_source);
  const Kernel add = source.kernel("add");
  EXPECT_THAT(read_file_or_empty("/proc/self/maps"), Not(HasSubstr("libcuda.")));
  EXPECT_TRUE(in_child([&] { return adds(add) && adds(source.kernel("&add")); }));
  EXPECT_TRUE(adds(add));
  EXPECT_TRUE(in_child([&] {
    const Kernel compiled = source.kernel("&add");
    return testing::Matches(HasSubstr("was forked"))(error_of([&] { compiled.load(); }).message());
  }));
}

TEST_F(Contexts, AKernelFollowsTheCurrentContext) {
  const Kernel add = program(add_source).kernel("add");
  EXPECT_TRUE(adds(add));
  CUcontext primary = current();

  void* library = ::dlopen("libcuda.so.1", RTLD_NOW);
  CUresult (*create)(CUcontext*, unsigned, CUdevice) = nullptr;
  CUresult (*destroy)(CUcontext) = nullptr;
  ASSERT_TRUE(find_symbol(library, "cuCtxCreate_v2", create) && find_symbol(library, "cuCtxDestroy_v2", destroy));
  const Array<int> in_primary({0});
  for (int round = 0; round < 2; ++round) {  // The second context may get the first's handle.
    CUcontext own = nullptr;
    ASSERT_EQ(create(&own, 0, 0), CUDA_SUCCESS);
    EXPECT_TRUE(adds(add));
    add.launch({.device = 0}, in_primary.data(), 10);
    EXPECT_EQ(current(), own);
    ASSERT_EQ(destroy(own), CUDA_SUCCESS);
    EXPECT_EQ(current(), primary);
  }
  EXPECT_THAT(in_primary.read(), ElementsAre(20));
}

TEST_F(Contexts, AKernelOutlivesADeviceReset) {
  const Kernel add = program(add_source).kernel("add");
  EXPECT_TRUE(adds(add));
  ASSERT_EQ(cudaDeviceReset(), cudaSuccess);
  EXPECT_TRUE(adds(add));
}

TEST_F(Contexts, NewThreadsGetThePrimaryContext) {
  const Kernel add = program(add_source).kernel("add");
  const Array<int> sum({0});
  const std::uint64_t modules = counters().modules_loaded;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) add.launch({}, sum.data(), 1);
    });
  }
  threads.clear();
  EXPECT_THAT(sum.read(), ElementsAre(800));
  EXPECT_EQ(counters().modules_loaded, modules + 1);
}

TEST_F(Contexts, OneProgramServesEveryDevice) {
  if (devices.size() < 2) GTEST_SKIP() << "this machine has one GPU";
  const Program source = program(add_source);
  for (int device = static_cast<int>(devices.size()) - 1; device >= 0; --device) {
    ASSERT_EQ(cudaSetDevice(device), cudaSuccess);
    EXPECT_TRUE(adds(source.kernel("add")));
  }
}

}  // namespace
}  // namespace preheat
