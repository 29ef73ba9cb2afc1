// One compile for many askers in one process. tests/cache/test_ranks.py has several processes.
#include "cache/single_flight.hpp"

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

class Election : public Sandbox {
 protected:
  SingleFlight::Work work(Seconds patience = Seconds(60)) const { return {"key", folder, patience}; }

  // Two objects share nothing but the lock folder, as two processes do.
  SingleFlight ours;
  SingleFlight theirs;
  SingleFlight::WaitingSince leader_since;
  SingleFlight::WaitingSince follower_since;
};

TEST_F(Election, FollowersWaitUntilTheLeaderLeavesOrTheirPatienceEnds) {
  SingleFlight::Ticket leader(ours, work(), leader_since);
  EXPECT_TRUE(leader.leads());
  EXPECT_FALSE(leader.must_wait());
  for (SingleFlight* flight : {&ours, &theirs}) {
    EXPECT_TRUE(SingleFlight::Ticket(*flight, work(), follower_since).must_wait());
    SingleFlight::Ticket impatient(*flight, work(Seconds(0)), follower_since);
    EXPECT_FALSE(impatient.must_wait());
    EXPECT_FALSE(impatient.leads());
  }
  leader.release();
  EXPECT_TRUE(SingleFlight::Ticket(theirs, work(), follower_since).leads());
}

TEST_F(Election, OnlyALeaderThatHasWaitedLetsEveryoneLead) {
  const SingleFlight::Ticket leader(ours, work(), leader_since);
  leader.waive();
  EXPECT_FALSE(SingleFlight::Ticket(theirs, work(), follower_since).leads());
  leader_since = Clock::now();
  leader.waive();
  EXPECT_TRUE(SingleFlight::Ticket(theirs, work(), follower_since).leads());
}

// The folder of the PCH files must be private, so it must not come back with the usual permissions.
TEST_F(Election, AMissingFolderStaysMissingAndHoldsNobodyUp) {
  EXPECT_TRUE(SingleFlight::Ticket(ours, {"key", folder / "gone/domain", Seconds(60)}, leader_since).leads());
  EXPECT_FALSE(fs::exists(folder / "gone"));
}

}  // namespace
}  // namespace preheat
