// One compile for many askers in one process. tests/cache/test_ranks.py has several processes.
#include <thread>

#include "support/cache_sandbox.hpp"

namespace preheat {
namespace {

class Askers : public CacheSandbox, public testing::WithParamInterface<bool> {
 protected:
  Askers() {
    settings.jobs = 4;
    if (!GetParam()) settings.cache_dir = write("a file", "") / "cache";
  }
};

INSTANTIATE_TEST_SUITE_P(Disk, Askers, testing::Bool());

TEST_P(Askers, ThreadsThatAskAtOnceShareOneCompile) {
  const Compiler compiler(settings);
  const std::uint64_t before = counters().compiles;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&] {
      for (int value = 0; value < 4; ++value) {
        EXPECT_THAT(compiler.compile(storing(std::to_string(value + 700), "")).code(),
                    HasSubstr(std::to_string(value + 700)));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(counters().compiles, before + 4);
}

TEST_P(Askers, EachGetsTheErrorAndACancelledOneHarmsNoOther) {
  const Compiler compiler(settings);
  for (const Job& job : compiler.submit_all(std::vector(8, storing("MISSING", "")))) {
    EXPECT_THAT(error_of([&] { return job.get(); }).log(), HasSubstr("MISSING"));
  }
  static_cast<void>(endless());
  const Request slow = storing("5", "#pragma nv_no_pch\n#include <twice27.h>\n");
  const Job holder = compiler.submit(slow);
  busy_worker();
  const Job waiter = compiler.submit(slow);
  holder.cancel();
  EXPECT_THAT(waiter.get(), stores(5, Origin::compiler));
}

}  // namespace
}  // namespace preheat
