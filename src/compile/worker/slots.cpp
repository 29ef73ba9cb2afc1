#include "compile/worker/slots.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include <fmt/core.h>

#include "util/hash.hpp"

namespace preheat {

MachineSlots::MachineSlots(const Resources& resources) {
  // The names include the CPU and the control group, so that ranks with cores of their own do not wait for each other.
  const std::uint64_t group = checksum(resources.limited_by);
  for (int i = 0; i < resources.workers(); ++i) {
    names_.push_back(
        fmt::format("preheat-{}-{:x}-cpu{}", ::geteuid(), group, resources.cpus.at(static_cast<std::size_t>(i))));
  }
}

bool MachineSlots::try_take(Fd& slot) const {
  Fd socket = Fd::close_on_fork([] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); });
  for (const std::string& name : names_) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    // Any error but "in use" means that slots do not work here, as in a sandbox, and then the compile may go ahead.
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno != EADDRINUSE) {
      slot = std::move(socket);
      return true;
    }
  }
  return false;
}

}  // namespace preheat
