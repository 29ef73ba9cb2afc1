// Several threads run one fusion, on the driver that only records.
#include <dlfcn.h>

#include <array>
#include <bit>
#include <latch>
#include <thread>

#include "support/sandbox.hpp"

namespace preheat {
namespace {

class FusionThreads : public Sandbox {
 protected:
  static constexpr std::size_t thread_count = 4;

  void SetUp() override {
    if (testing::UnitTest::GetInstance()->test_to_run_count() > 1)
      GTEST_SKIP() << "a process has one driver: ctest runs this test in a process of its own";
    void* driver = ::dlopen(PREHEAT_RECORDING_DRIVER, RTLD_NOW);
    ASSERT_NE(driver, nullptr) << ::dlerror();
    *static_cast<decltype(&count_launch)*>(::dlsym(driver, "observer")) = count_launch;
  }

  /// Each thread has a stream, and so a counter, of its own. A shared one would order the threads and hide their races.
  static void count_launch(const char* call, std::uintptr_t stream, const std::uintptr_t* /*numbers*/,
                           void** /*arguments*/) {
    if (std::string_view(call) == "launch") ++launches.at(stream - first_stream);
  }

  /// To the recording driver, an address from 2^40 up to 2^41 is on device 0.
  static ArrayView array_at(std::uintptr_t slot, Dtype dtype, std::span<const std::int64_t> shape) {
    return {.data = std::bit_cast<void*>((std::uintptr_t{1} << 40) + (slot << 24)),
            .dtype = dtype,
            .shape = shape,
            .device = 0};
  }

  static constexpr std::uintptr_t first_stream = 100;
  static inline std::array<int, thread_count> launches{};
};

TEST_F(FusionThreads, EachKernelIsCompiledOnceAndEveryRunIsLaunched) {
  constexpr int runs = 20;
  settings.cache = true;
  const Fusion fusion(Graph::parse("relu(x @ w.T)"), {.force = Executor::portable, .schedule = "tile=64x64"},
                      Compiler(settings));
  const std::array<std::int64_t, 2> shape{64, 64};
  const Counters before = counters();

  std::latch start(thread_count);
  const auto use_fusion = [&](std::size_t thread) {
    // Each dtype needs a kernel. So threads both race for the same one, and add one while others look theirs up.
    const Dtype dtype = thread % 2 == 0 ? Dtype::float16 : Dtype::bfloat16;
    const std::vector<FusionInput> inputs{array_at(0, dtype, shape), array_at(1, dtype, shape)};
    start.arrive_and_wait();
    for (int run = 0; run < runs; ++run) {
      EXPECT_EQ(fusion.explain(inputs).executor, Executor::portable);
      fusion.run(inputs, {array_at(2 + thread, dtype, shape)}, std::bit_cast<CUstream_st*>(first_stream + thread));
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (std::size_t thread = 0; thread < thread_count; ++thread) threads.emplace_back(use_fusion, thread);
  threads.clear();

  EXPECT_THAT(launches, testing::Each(runs));
  EXPECT_EQ(counters().cache_stores, before.cache_stores + 2);
  EXPECT_THAT(warnings(), IsEmpty());
}

}  // namespace
}  // namespace preheat
