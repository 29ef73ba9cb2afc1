#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/sandbox.hpp"

namespace preheat {
namespace {

class Fork : public Sandbox {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "AddressSanitizer's allocator can deadlock in the child of a process with threads";
#endif
  }
};

TEST_F(Fork, BothGoOnCompiling) {
  write("include/h.h", "#define VALUE 5\n");
  for (const PchMode mode : {PchMode::automatic, PchMode::process}) {
    settings.pch = mode;
    std::optional<Compiler> compiler(settings);
    compiler->precompile(storing("VALUE"));
    const Job finished = compiler->submit(storing("VALUE"));
    ASSERT_TRUE(finished.wait_for(Seconds(60)));
    const Job under_way = compiler->submit(endless());
    EXPECT_TRUE(in_child([&] {
      const PchStatus status = mode == PchMode::automatic ? PchStatus::hit : PchStatus::created;
      const bool works = stores(6, status).Matches(compiler->compile(storing("VALUE + 1"))) &&
                         stores(5, PchStatus::hit).Matches(finished.get()) &&
                         error_of([&] { static_cast<void>(under_way.get()); }).kind() == ErrorKind::cancelled;
      compiler.reset();
      return works;
    }));
    EXPECT_THAT(compiler->compile(storing("VALUE + 2")), stores(7, PchStatus::hit));
    EXPECT_FALSE(under_way.done());
  }
}

TEST_F(Fork, AtAnyMoment) {
  const Compiler compiler(settings);
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) compiler.submit(storing("1", "")).cancel();
  });
  for (int i = 0; i < 10; ++i) {
    EXPECT_TRUE(in_child([&] { return stores(2, PchStatus::skipped).Matches(compiler.compile(storing("2", ""))); }));
  }
}

TEST_F(Fork, AChildThatLivesOnKeepsNoWorkerAlive) {
  const Request request = endless();
  const pid_t caller = checked_fork();
  if (caller == 0) {
    const Compiler compiler(settings);
    const Job job = compiler.submit(request);
    const pid_t worker = busy_worker();
    if (::fork() == 0) write("pids", std::to_string(worker) + " " + std::to_string(::getpid()));
    ::sleep(100);
    ::_exit(0);
  }
  ASSERT_TRUE(eventually([&] { return is_file(folder / "pids"); }));
  const std::string pids = read_file(folder / "pids", 100);
  ::kill(caller, SIGKILL);
  ::waitpid(caller, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return ::kill(std::stoi(pids), 0) != 0; }));
  ::kill(std::stoi(pids.substr(pids.find(' '))), SIGKILL);
}

}  // namespace
}  // namespace preheat
