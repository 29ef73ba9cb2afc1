// Limits how many compiles run at once across all of one user's processes on a machine.
#pragma once

#include <string>
#include <vector>

#include "util/fd.hpp"
#include "util/resources.hpp"

namespace preheat {

/// A counting semaphore between processes, with one slot for each compile that the machine can run. Without it, eight
/// ranks on one machine would each start a worker for every core.
///
/// A process holds a slot by binding a socket to the slot's name in Linux's abstract socket namespace. Nothing listens
/// on that socket. Unlike a POSIX semaphore, the name is released by the kernel as soon as its holder dies, and unlike
/// a lock file it needs no writable directory.
class MachineSlots {
 public:
  explicit MachineSlots(const Resources& resources);

  /// Returns false, without waiting, if all slots are taken. Otherwise `slot` holds one until it is closed.
  bool try_take(Fd& slot) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace preheat
