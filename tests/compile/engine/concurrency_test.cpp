#include <pthread.h>

#include <thread>

#include "support/sandbox.hpp"

namespace preheat {
namespace {

using Threads = Sandbox;

TEST_F(Threads, OneCreationServesThemAll) {
  write("include/h.h", "#define VALUE 100\n");
  settings.jobs = 4;
  settings.trace = folder / "trace.json";
  const Compiler compiler(settings);
  const Counters before = counters();
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      Request request = storing("VALUE + INDEX");
      request.options.defines["INDEX"] = std::to_string(i);
      request.reuse_preamble = true;
      EXPECT_THAT(compiler.compile(request),
                  testing::AnyOf(stores(100 + i, PchStatus::hit), stores(100 + i, PchStatus::created)));
    });
  }
  threads.clear();
  EXPECT_EQ(counters().pch_creations, before.pch_creations + 1);
  EXPECT_EQ(counters().pch_hits, before.pch_hits + 7);
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(Threads, EachWhoAsksIsToldOnceThatAJobHasEnded) {
  write("include/h.h", "#define VALUE 5\n");
  std::atomic<int> told{0};
  const Compiler compiler(settings);
  const auto jobs = compiler.submit_all({endless(), storing("VALUE")});
  jobs[0].on_done([&] { told += 100; });
  jobs[1].on_done([&] { told += jobs[1].done() ? 1 : 1000; });
  EXPECT_TRUE(eventually([&] { return told == 1; }));
  jobs[1].on_done([&] { told += 10; });
  jobs[0].cancel();
  jobs[0].cancel();
  EXPECT_EQ(told, 111);
}

TEST_F(Threads, WaitingForAPchHoldsUpNoOtherDomain) {
  write("include/h.h", "#define VALUE 5\n");
  const Compiler compiler(settings);
  const auto stuck = compiler.submit_all({endless(), endless(), endless(), endless()});
  const auto others = compiler.submit_all({storing("VALUE"), storing("VALUE")});
  EXPECT_THAT(others[0].get(), stores(5, PchStatus::created));
  EXPECT_THAT(others[1].get(), stores(5, PchStatus::hit));
  for (const Job& job : stuck) EXPECT_FALSE(job.done());
}

TEST_F(Threads, ALoopAfterThePreambleHoldsUpNobodyInItsDomain) {
  write("include/h.h", "#define VALUE 5\n");
  const Compiler compiler(settings);
  Request looping = endless("#include <h.h>\nstruct Code;\n");
  looping.reuse_preamble = true;
  const Job stuck = compiler.submit(looping);
  ASSERT_TRUE(eventually([&] { return !cached(".entry").empty(); }));
  EXPECT_THAT(compiler.compile(storing("VALUE")), stores(5, PchStatus::hit));
  EXPECT_FALSE(stuck.done());
}

TEST_F(Threads, CancellingRacesWithFinishing) {
  const Compiler compiler(settings);
  const auto jobs = compiler.submit_all(std::vector<Request>(20, storing("3", "")));
  const std::jthread canceller([&] {
    for (std::size_t i = 0; i < jobs.size(); i += 2) {
      std::this_thread::sleep_for(std::chrono::milliseconds(25));
      jobs[i].cancel();
    }
  });
  for (std::size_t i = 1; i < jobs.size(); i += 2) EXPECT_THAT(jobs[i].get(), stores(3, PchStatus::skipped));
}

TEST_F(Threads, AProgramGivesThemAllOneKernel) {
  const Program program(storing("1", ""), Compiler(settings));
  std::vector<const void*> code(4);
  std::vector<std::jthread> threads;
  threads.reserve(code.size());
  for (const void*& place : code) threads.emplace_back([&] { place = &program.kernel("k").artifact().code(); });
  threads.clear();
  EXPECT_THAT(code, testing::Each(code[0]));
}

TEST_F(Threads, ASmallStackIsEnough) {
  std::function<void()> body = [&] {
    EXPECT_THAT(Compiler(settings).compile(storing("1", "")), stores(1, PchStatus::skipped));
  };
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread{};
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  ASSERT_EQ(::pthread_create(&thread, &attributes, run, &body), 0);
  ::pthread_join(thread, nullptr);
  ::pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace preheat
