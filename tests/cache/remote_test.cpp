// The threads of the shared cache, for the sanitizers. tests/cache/test_remote.py tests its behaviour.
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/cache_sandbox.hpp"
#include "util/subprocess.hpp"

namespace preheat {
namespace {

class Fleet : public CacheSandbox {
 protected:
  void SetUp() override {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (const Fd probe(::socket(AF_INET, SOCK_STREAM, 0)); ::bind(probe.get(), generic, size) == 0)
      ::getsockname(probe.get(), generic, &size);
    const std::string port = std::to_string(ntohs(address.sin_port));
    const std::vector<std::string> words{"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                                         "--dir",        folder,   "--logfile", "log"};
    std::vector<char*> argv;
    append_pointers(argv, words);
    ASSERT_EQ(::posix_spawnp(&server_, argv[0], nullptr, nullptr, argv.data(), environ), 0)
        << "`make test` installs it";
    ASSERT_TRUE(eventually([&] { return ::connect(Fd(::socket(AF_INET, SOCK_STREAM, 0)).get(), generic, size) == 0; }));
    settings.remote = "redis://127.0.0.1:" + port;
  }
  void TearDown() override {
    if (server_ != 0 && ::kill(server_, SIGKILL) == 0) ::waitpid(server_, nullptr, 0);
  }

 private:
  pid_t server_ = 0;
};

TEST_F(Fleet, MachinesWithNoDirectoryInCommonCompileEachVariantOnce) {
  std::vector<Request> requests(12);
  for (std::size_t i = 0; i < requests.size(); ++i) requests[i] = storing(std::to_string(i), "");
  const Counters before = counters();
  {
    std::vector<Compiler> machines;
    std::vector<Job> jobs;
    for (const char* name : {"a", "b", "c"}) {
      settings.cache_dir = folder / name;
      std::ranges::copy(machines.emplace_back(settings).submit_all(requests), std::back_inserter(jobs));
    }
    for (const Job& job : jobs) static_cast<void>(job.get());
  }
  EXPECT_EQ(counters().compiles - before.compiles, 12);
  EXPECT_EQ(counters().remote_uploads - before.remote_uploads, 12);
  EXPECT_EQ(counters().remote_hits - before.remote_hits, 24);
  EXPECT_THAT(warnings(), IsEmpty());
}

}  // namespace
}  // namespace preheat
