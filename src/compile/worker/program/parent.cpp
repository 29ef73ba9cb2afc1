#include "compile/worker/program/parent.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <tuple>

#include "compile/worker/program/worker.hpp"
#include "util/fail.hpp"
#include "util/serial.hpp"
#include "util/strings.hpp"
#include "util/subprocess.hpp"

namespace preheat {
namespace {

/// NVRTC allocates well under a GiB a second, so a worker passes its limit by little.
constexpr int memory_check_ms = 200;

std::uint64_t resident_bytes(pid_t pid) {
  const std::string statm = read_file_or_empty(fmt::format("/proc/{}/statm", pid));
  const auto fields = split(statm, ' ');
  const std::uint64_t pages = fields.size() > 1 ? parse_unsigned(fields[1]).value_or(0) : 0;
  return pages * static_cast<std::uint64_t>(::getpagesize());
}

/// Never blocks: the library may have stopped reading.
void send_last_word(const Channel& channel, Outcome outcome, std::string cause) {
  Reply reply;
  reply.outcome = outcome;
  reply.cause = std::move(cause);
  ::fcntl(channel.fd(), F_SETFL, O_NONBLOCK);
  std::ignore = channel.send(serialise(reply));
}

class Supervisor {
 public:
  Supervisor(const Channel& control, const Setup& setup, Worker& worker, const sigset_t& signals)
      : control_(control), setup_(setup), worker_(worker), signals_(::signalfd(-1, &signals, SFD_NONBLOCK)) {}

  /// Returns when the library has gone, or a signal says to go, and no worker is left.
  void run() {
    while (step()) {
    }
    for (const Child& child : children_) end(child.pid);
    for (const Child& child : children_) ::waitpid(child.pid, nullptr, 0);
  }

 private:
  struct Child {
    pid_t pid;
    Channel channel;  ///< A copy of the worker's end: to see the library close it, and to report a death.
    bool killed = false;
    bool over_limit = false;
  };

  /// A worker that runs tools leads a process group, with all that they start.
  void end(pid_t pid) const {
    ::kill(pid, SIGKILL);
    if (setup_.role == Role::tools) ::kill(-pid, SIGKILL);
  }

  bool step() {
    std::vector<pollfd> watched{{control_.fd(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
    for (const Child& child : children_) watched.push_back({child.killed ? -1 : child.channel.fd(), POLLRDHUP, 0});
    ::poll(watched.data(), watched.size(), children_.empty() ? -1 : memory_check_ms);

    auto event = watched.begin() + 2;
    for (Child& child : children_) {
      const bool abandoned = (event++)->revents != 0;
      child.over_limit = child.over_limit || resident_bytes(child.pid) > setup_.memory_limit;
      child.killed = child.killed || abandoned || child.over_limit;
      if (child.killed) end(child.pid);
    }
    for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;) {
      if (signal.ssi_signo != SIGCHLD) return false;
    }
    reap();
    if (watched[0].revents == 0) return true;
    auto channel = control_.receive_channel();
    if (channel) start_child(std::move(*channel));
    return channel.has_value();
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto child = std::ranges::find(children_, pid, &Child::pid);
      if (child == children_.end()) continue;
      if (setup_.role == Role::tools) ::kill(-pid, SIGKILL);
      if (child->over_limit) {
        send_last_word(child->channel, Outcome::out_of_memory, format_bytes(setup_.memory_limit));
      } else {
        send_last_word(child->channel, Outcome::crashed, "it " + describe_exit(status));
      }
      children_.erase(child);
    }
  }

  void start_child(Channel channel) {
    const pid_t parent = ::getpid();
    const pid_t pid = ::fork();
    if (pid < 0) {
      send_last_word(channel, Outcome::crashed, "no worker could be forked: " + describe_errno(errno));
    } else if (pid > 0) {
      children_.push_back({pid, std::move(channel)});
    } else {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // It follows the forking thread, which here is the whole parent.
      if (::getppid() != parent) ::_exit(1);
      if (setup_.role == Role::tools) ::setpgid(0, 0);
      children_.clear();
      ::close(control_.fd());
      ::close(signals_.get());
      sigset_t none;
      ::sigemptyset(&none);
      ::sigprocmask(SIG_SETMASK, &none, nullptr);
      worker_.serve(channel);
    }
  }

  const Channel& control_;
  const Setup& setup_;
  Worker& worker_;
  Fd signals_;
  std::list<Child> children_;
};

}  // namespace

void serve_as_parent(const Channel& control) {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  ::signal(SIGXFSZ, SIG_IGN);
  ::signal(SIGTTOU, SIG_IGN);  // This process group is never a terminal's foreground.

  const Setup setup = deserialise<Setup>(control.receive().value_or("")).value_or(Setup{});
  try {
    Worker worker(setup);
    std::ignore = ::chdir("/");  // Keep no directory of the caller's busy.
    if (control.send(serialise(worker.info()))) Supervisor(control, setup, worker, signals).run();
  } catch (const Error& error) {
    WorkerInfo info;
    info.error = error.message();
    std::ignore = control.send(serialise(info));
  }
  if (!setup.private_dir.empty()) remove_tree(setup.private_dir);
  ::_exit(0);  // NVRTC's destructors have nothing to save.
}

}  // namespace preheat
