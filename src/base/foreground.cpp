#include "base/foreground.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/fail.hpp"
#include "base/scope_exit.hpp"
#include "base/subprocess.hpp"

namespace preheat {

int run_in_foreground(const std::vector<std::string>& command) {
  sigset_t watched;
  sigset_t previous;
  ::sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) ::sigaddset(&watched, signal);
  ::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &watched, &previous);
  const ScopeExit restore([&] { ::sigprocmask(SIG_SETMASK, &previous, nullptr); });

  sigset_t ignored_here;
  ::sigemptyset(&ignored_here);
  ::sigaddset(&ignored_here, SIGXFSZ);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &previous);
  ::posix_spawnattr_setsigdefault(&attributes, &ignored_here);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  std::vector<char*> argv;
  append_pointers(argv, command);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv[0], nullptr, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) fail(ErrorKind::system, "{} could not be started: {}", command.front(), describe_errno(error));

  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    // A terminal's signals have reached the command already.
    if (::sigwaitinfo(&watched, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
      ::kill(pid, signal.si_signo);
  }
  return status;
}

}  // namespace preheat
