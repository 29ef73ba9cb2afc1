#include "util/foreground.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <tuple>

#include "util/fail.hpp"
#include "util/fd.hpp"
#include "util/scope_exit.hpp"
#include "util/subprocess.hpp"

namespace preheat {
namespace {

constexpr std::array forwarded{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/// For a job's manager to get from one of its processes to the next.
constexpr int signal_spread_us = 20'000;

/// A child that is killed with this process, as the command would have been in its place.
pid_t fork_dependant() {
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid == 0 && (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent)) ::_exit(1);
  return pid;
}

/// Tells a signal that was sent to us alone from one that was sent to the whole group or job, and so has reached the
/// command already. It is a process that nobody knows of, and that ends at any of them.
class Bystander {
 public:
  explicit Bystander(const sigset_t& blocked) : blocked_(blocked) { start(); }
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
  }

  bool got_it_too() {
    ::usleep(signal_spread_us);
    if (pid_ < 0 || ::waitpid(pid_, nullptr, WNOHANG) == 0) return false;
    start();
    return true;
  }

 private:
  void start() {
    pid_ = fork_dependant();
    if (pid_ != 0) return;
    while (::sigwaitinfo(&blocked_, nullptr) < 0) {
    }
    ::_exit(0);
  }

  sigset_t blocked_;
  pid_t pid_ = -1;
};

pid_t start_command(const std::vector<std::string>& command, const sigset_t& mask) {
  std::vector<char*> argv;
  append_pointers(argv, command);
  std::array<int, 2> ends{-1, -1};
  std::ignore = ::pipe2(ends.data(), O_CLOEXEC);
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t pid = fork_dependant();
  if (pid == 0) {
    ::signal(SIGXFSZ, SIG_DFL);  // Only we ignore it.
    ::sigprocmask(SIG_SETMASK, &mask, nullptr);
    ::execvp(argv[0], argv.data());
    std::ignore = ::write(writer.get(), &errno, sizeof errno);
    ::_exit(1);
  }
  int error = pid < 0 ? errno : 0;
  writer = {};
  if (pid > 0 && ::read(reader.get(), &error, sizeof error) > 0) ::waitpid(pid, nullptr, 0);
  if (error != 0) fail(ErrorKind::system, "{} could not be started: {}", command.front(), describe_errno(error));
  return pid;
}

}  // namespace

int run_in_foreground(const std::vector<std::string>& command) {
  sigset_t watched;
  sigset_t previous;
  ::sigemptyset(&watched);
  ::sigaddset(&watched, SIGCHLD);
  for (const int signal : forwarded) ::sigaddset(&watched, signal);
  ::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &watched, &previous);
  const ScopeExit restore([&] {
    const timespec at_once{};
    while (::sigtimedwait(&watched, nullptr, &at_once) > 0) {  // They were for the command.
    }
    ::sigprocmask(SIG_SETMASK, &previous, nullptr);
  });

  Bystander bystander(watched);
  const pid_t pid = start_command(command, previous);
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (::sigwaitinfo(&watched, &signal) <= 0 || signal.si_signo == SIGCHLD) continue;
    // A terminal's come from the kernel.
    if (!bystander.got_it_too() && signal.si_code != SI_KERNEL) ::kill(pid, signal.si_signo);
  }
  return status;
}

}  // namespace preheat
