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

constexpr std::array forwarded_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/// A job manager may signal a job's processes one by one. This is how long it is given to reach the next.
constexpr int group_signal_delay_us = 20'000;

/// Forks a child that is killed if this process dies, so that a SIGKILL for us also ends the command.
pid_t fork_with_pdeathsig() {
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid == 0 && (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent)) ::_exit(1);
  return pid;
}

/// Tells a signal that was sent to this process alone from one that was sent to its whole group or job. The first kind
/// must be forwarded. The second has reached the command already, and many programs treat a second SIGINT or SIGTERM as
/// an order to quit without cleaning up.
///
/// `siginfo_t` does not say which kind a signal is. So the detector keeps an idle child, whose ID nobody knows, and
/// which exits at any signal. If that child has exited, the signal went to the group.
class GroupSignalDetector {
 public:
  explicit GroupSignalDetector(const sigset_t& blocked) : blocked_(blocked) { start(); }
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  GroupSignalDetector& operator=(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
  }

  /// Returns whether the child was signalled too, and if so replaces it.
  bool saw_signal() {
    ::usleep(group_signal_delay_us);
    if (pid_ < 0 || ::waitpid(pid_, nullptr, WNOHANG) == 0) return false;
    start();
    return true;
  }

 private:
  void start() {
    pid_ = fork_with_pdeathsig();
    if (pid_ != 0) return;
    while (::sigwaitinfo(&blocked_, nullptr) < 0) {
    }
    ::_exit(0);
  }

  sigset_t blocked_;
  pid_t pid_ = -1;
};

/// Forks and executes the command. The child reports a failed `exec` by writing `errno` to a close-on-exec pipe.
pid_t start_command(const std::vector<std::string>& command, const sigset_t& mask) {
  std::vector<char*> argv;
  append_pointers(argv, command);
  std::array<int, 2> ends{-1, -1};
  std::ignore = ::pipe2(ends.data(), O_CLOEXEC);
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t pid = fork_with_pdeathsig();
  if (pid == 0) {
    ::signal(SIGXFSZ, SIG_DFL);  // We ignore this signal, and the command must not inherit that.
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
  for (const int signal : forwarded_signals) ::sigaddset(&watched, signal);
  ::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &watched, &previous);
  const ScopeExit restore([&] {
    const timespec at_once{};
    while (::sigtimedwait(&watched, nullptr, &at_once) > 0) {  // Discard signals that were meant for the command.
    }
    ::sigprocmask(SIG_SETMASK, &previous, nullptr);
  });

  GroupSignalDetector detector(watched);
  const pid_t pid = start_command(command, previous);
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (::sigwaitinfo(&watched, &signal) <= 0 || signal.si_signo == SIGCHLD) continue;
    // A signal from the kernel comes from the terminal, which sends it to the whole foreground group.
    if (!detector.saw_signal() && signal.si_code != SI_KERNEL) ::kill(pid, signal.si_signo);
  }
  return status;
}

}  // namespace preheat
