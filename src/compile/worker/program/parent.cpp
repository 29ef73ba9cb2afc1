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

/// How often the workers' memory is checked. NVRTC allocates well under 1 GiB a second, so a worker cannot get far past
/// its limit in this time.
constexpr int memory_check_ms = 200;

std::uint64_t resident_bytes(pid_t pid) {
  const std::string statm = read_file_or_empty(fmt::format("/proc/{}/statm", pid));
  const auto fields = split(statm, ' ');
  const std::uint64_t pages = fields.size() > 1 ? parse_unsigned(fields[1]).value_or(0) : 0;
  return pages * static_cast<std::uint64_t>(::getpagesize());
}

/// Sends a reply on behalf of a worker that cannot. It never blocks, since the library may have stopped reading.
void report_death(const Channel& channel, Outcome outcome, std::string cause) {
  Reply reply;
  reply.outcome = outcome;
  reply.cause = std::move(cause);
  ::fcntl(channel.fd(), F_SETFL, O_NONBLOCK);
  std::ignore = channel.send(serialise(reply));
}

/// The parent worker's event loop. A worker that is inside NVRTC cannot watch its own channel or memory, so the parent
/// does that: it kills a worker whose channel the library has closed or that passes the memory limit, and it tells the
/// library how a worker died.
class Supervisor {
 public:
  Supervisor(const Channel& control, const Setup& setup, Worker& worker, const sigset_t& signals)
      : control_(control), setup_(setup), worker_(worker), signals_(::signalfd(-1, &signals, SFD_NONBLOCK)) {}

  /// Serves until the library closes the control channel or a terminating signal arrives. Then kills all workers.
  void run() {
    while (step()) {
    }
    for (const Child& child : children_) kill_worker(child.pid);
    for (const Child& child : children_) ::waitpid(child.pid, nullptr, 0);
  }

 private:
  struct Child {
    pid_t pid;
    /// A copy of the worker's end, through which the parent sees the library hang up and reports a death.
    Channel channel;
    bool killed = false;
    bool over_limit = false;
  };

  /// Kills a worker. One that runs tools leads a process group, so that nvcc's subprocesses are killed with it.
  void kill_worker(pid_t pid) const {
    ::kill(pid, SIGKILL);
    if (setup_.role == Role::tools) ::kill(-pid, SIGKILL);
  }

  /// Waits for events and handles them. Returns false when the parent should exit.
  bool step() {
    std::vector<pollfd> watched{{control_.fd(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
    for (const Child& child : children_) watched.push_back({child.killed ? -1 : child.channel.fd(), POLLRDHUP, 0});
    ::poll(watched.data(), watched.size(), children_.empty() ? -1 : memory_check_ms);

    auto event = watched.begin() + 2;
    for (Child& child : children_) {
      const bool abandoned = (event++)->revents != 0;
      child.over_limit = child.over_limit || resident_bytes(child.pid) > setup_.memory_limit;
      child.killed = child.killed || abandoned || child.over_limit;
      if (child.killed) kill_worker(child.pid);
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
        report_death(child->channel, Outcome::out_of_memory, format_bytes(setup_.memory_limit));
      } else {
        report_death(child->channel, Outcome::crashed, "it " + describe_exit(status));
      }
      children_.erase(child);
    }
  }

  void start_child(Channel channel) {
    const pid_t parent = ::getpid();
    const pid_t pid = ::fork();
    if (pid < 0) {
      report_death(channel, Outcome::crashed, "no worker could be forked: " + describe_errno(errno));
    } else if (pid > 0) {
      children_.push_back({pid, std::move(channel)});
    } else {
      // This signal comes when the forking thread exits, and the parent has no other thread. The check that follows
      // covers a parent that died before the call.
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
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
  ::signal(SIGXFSZ, SIG_IGN);  // Passing `ulimit -f` should fail the write, and not kill the worker.
  ::signal(SIGTTOU, SIG_IGN);  // Workers run in the background, and writing to a terminal must not stop them.

  const Setup setup = deserialise<Setup>(control.receive().value_or("")).value_or(Setup{});
  try {
    Worker worker(setup);
    std::ignore = ::chdir("/");  // The caller's directory must not be kept busy.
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
