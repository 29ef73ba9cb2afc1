// A crash or a loop in the compiler costs one request, and no worker is left behind.
#include <unistd.h>

#include <csignal>

#include "compile/worker/slots.hpp"
#include "support/sandbox.hpp"

namespace preheat {
namespace {

class Workers : public Sandbox {
 protected:
  void expect_next_works(const Compiler& compiler) const {
    EXPECT_THAT(compiler.compile(storing("7", "")), stores(7, PchStatus::skipped));
  }
};

Error error_in(const Job& job) {
  return error_of([&] { static_cast<void>(job.get()); });
}

TEST_F(Workers, StartOnDemandAndEndWithTheirCompiler) {
  std::vector<pid_t> started;
  {
    const Compiler compiler(settings);
    EXPECT_THAT(children_of(::getpid()), IsEmpty());
    for (int i = 0; i < 3; ++i) expect_next_works(compiler);
    started = workers();
    EXPECT_EQ(started.size(), 1U);
    EXPECT_THAT(read_file_or_empty("/proc/self/maps"), Not(HasSubstr("libnvrtc")));
    EXPECT_THAT(read_file_or_empty("/proc/" + std::to_string(started.at(0)) + "/maps"),
                AllOf(HasSubstr("libnvrtc"), Not(HasSubstr("libcuda."))));
  }
  EXPECT_THAT(children_of(::getpid()), IsEmpty());
  EXPECT_NE(::kill(started.at(0), 0), 0);
}

TEST_F(Workers, ALoopTimesOutAlone) {
  const Compiler compiler(settings);
  Request request = endless();
  request.timeout = Seconds(0.5);
  const Job looping = compiler.submit(request);
  expect_next_works(compiler);
  EXPECT_EQ(error_in(looping).kind(), ErrorKind::timeout);
  EXPECT_THAT(error_in(looping).message(), HasSubstr("after 0.5 s"));
  expect_next_works(compiler);
  EXPECT_TRUE(eventually([] { return workers().size() == 1; }));
}

TEST_F(Workers, CancellingStopsACompileAndDropsWhatIsQueued) {
  settings.jobs = 1;
  const Compiler compiler(settings);
  const Job running = compiler.submit(endless());
  const Job queued = compiler.submit(endless());
  const pid_t worker = busy_worker();
  EXPECT_FALSE(running.wait_for(Seconds(0.01)));
  queued.cancel();
  running.cancel();
  EXPECT_EQ(error_in(queued).kind(), ErrorKind::cancelled);
  EXPECT_EQ(error_in(running).kind(), ErrorKind::cancelled);
  EXPECT_TRUE(eventually([&] { return ::kill(worker, 0) != 0; }));
  expect_next_works(compiler);
}

TEST_F(Workers, DroppingTheCompilerCancelsItsJobs) {
  const std::vector<Job> jobs = Compiler(settings).submit_all({endless(), endless(), endless()});
  for (const Job& job : jobs) EXPECT_EQ(error_in(job).kind(), ErrorKind::cancelled);
  EXPECT_THAT(children_of(::getpid()), IsEmpty());
}

TEST_F(Workers, ACrashNamesItsSignal) {
  const Compiler compiler(settings);
  const Job job = compiler.submit(endless("#pragma nv_no_pch\n"));  // With a PCH, a plain compile would take over.
  ::kill(busy_worker(), SIGSEGV);
  EXPECT_EQ(error_in(job).kind(), ErrorKind::crash);
  EXPECT_THAT(error_in(job).message(), HasSubstr("Segmentation fault"));
  expect_next_works(compiler);
}

TEST_F(Workers, IdleOnesAndTheirParentMayBeKilled) {
  ::signal(SIGCHLD, SIG_IGN);
  const Compiler compiler(settings);
  expect_next_works(compiler);
  for (const bool parent : {false, true}) {
    ::kill((parent ? children_of(::getpid()) : workers()).at(0), SIGKILL);
    ASSERT_TRUE(eventually([] { return workers().empty(); }));
    expect_next_works(compiler);
  }
  ::signal(SIGCHLD, SIG_DFL);
}

TEST_F(Workers, OneThatPassesItsMemoryLimitIsStopped) {
  settings.worker_memory = 200 << 20;
  std::string source = "template <int N, class T> struct Tree { Tree<N - 1, Tree<0, T>> a; Tree<N - 1, T*> b; };\n";
  source += "template <class T> struct Tree<0, T> {};\nstatic_assert(sizeof(Tree<30, int>));\n";
  const Compiler compiler(settings);
  EXPECT_THAT(error_in(compiler.submit(request(source))).message(), HasSubstr("memory limit of 200 MiB"));
  expect_next_works(compiler);
}

TEST_F(Workers, AProgramThatIsNotOursIsRefused) {
  for (const auto& [program, cause] :
       {std::pair{"/bin/true", "is it preheat's worker"}, {"/no/such", "cannot start /no/such"}}) {
    settings.worker = program;
    const Compiler compiler(settings);
    EXPECT_THAT(error_in(compiler.submit(request(""))).message(), HasSubstr(cause));
  }
  settings.worker = write("old", "#!/bin/sh\nprintf '\\003\\0\\0\\0\\0\\0\\0\\0old' >&3\ncat <&3\n");
  fs::permissions(folder / "old", fs::perms::owner_all);
  const Compiler compiler(settings);
  EXPECT_THAT(error_in(compiler.submit(request(""))).message(), HasSubstr("is version old"));
}

TEST_F(Workers, ProcessesShareTheMachinesSlots) {
  Resources resources{.cpus = {0, 1, 2, 3}, .cores = 4, .memory = std::uint64_t{2} << 30, .limited_by = folder};
  Fd first;
  Fd second;
  Fd third;
  EXPECT_TRUE(MachineSlots(resources).try_take(first));
  EXPECT_TRUE(MachineSlots(resources).try_take(second));
  EXPECT_FALSE(MachineSlots(resources).try_take(third));
  first = {};
  EXPECT_TRUE(MachineSlots(resources).try_take(third));
}

}  // namespace
}  // namespace preheat
