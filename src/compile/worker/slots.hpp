#pragma once

#include <string>
#include <vector>

#include "util/fd.hpp"
#include "util/resources.hpp"

namespace preheat {

/// Shares a machine's cores among one user's processes. A slot is a name in the abstract socket namespace, bound and
/// never listened on: it needs no file, and is free again the moment that its holder dies.
class MachineSlots {
 public:
  explicit MachineSlots(const Resources& resources);

  /// Whether a core is free. If so, `slot` keeps it.
  bool try_take(Fd& slot) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace preheat
