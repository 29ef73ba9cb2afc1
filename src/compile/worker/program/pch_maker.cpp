#include "compile/worker/program/pch_maker.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <limits>
#include <tuple>

#include "compile/worker/program/pch_image.hpp"
#include "util/fail.hpp"
#include "util/scope_exit.hpp"
#include "util/serial.hpp"

namespace preheat {

bool PchMaker::at_checkpoint(bool written) {
  if (!written) {
    // Even with no PCH, the library must know whether the preamble read a watched macro. The heap is scanned now,
    // because those macros are defined next and would then all be among its names.
    if (!task_.watched.empty()) scan_names(heap_.contents(), heap_.address(), unwritten_);
    return true;
  }
  std::optional<Reply> stopped = to_library_ != nullptr ? fork_and_stop() : std::nullopt;
  if (!stopped) return false;
  reported_ = std::async(std::launch::async | std::launch::deferred, [this, reply = std::move(*stopped)]() mutable {
    seal(reply.creation);
    reply.creation.continues = true;
    std::ignore = to_library_->send(serialise(reply));
  });
  return true;
}

std::optional<Reply> PchMaker::fork_and_stop() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const Fd from_child(ends[0]);
  to_worker_ = Fd(ends[1]);
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    return std::nullopt;
  }
  to_worker_ = {};
  if (child < 0) return std::nullopt;
  const ScopeExit reap([&] { ::waitpid(child, nullptr, 0); });
  try {
    return deserialise<Reply>(read_all(from_child, std::numeric_limits<std::uint32_t>::max(), "a pipe"));
  } catch (const Error&) {  // No exception may pass through NVRTC's frames.
    ::kill(child, SIGKILL);
    return std::nullopt;
  }
}

void PchMaker::finish(Reply& reply) {
  if (to_worker_) ::_exit(write_all(to_worker_.get(), serialise(reply)) ? 0 : 1);
  PchCreation& creation = reply.creation;
  if (reported_.valid()) {
    reported_.get();
    creation.headers = {};  // The early reply has carried them.
  } else if (creation.written) {
    if (creation.watched_found.empty()) seal(creation);
  } else if (!task_.watched.empty()) {
    if (!creation.reached_checkpoint && !creation.incomplete) scan_names(heap_.contents(), heap_.address(), unwritten_);
    creation.names = std::move(unwritten_.names);
  }
}

void PchMaker::seal(PchCreation& creation) const {
  creation.file.path = task_.pch.path;
  if (creation.written && !seal_image(creation, heap_.address())) {
    creation.written = false;
    creation.write_failed = true;
  }
}

}  // namespace preheat
