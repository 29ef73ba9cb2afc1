#include "util/count.hpp"

#include "util/fork.hpp"

namespace preheat {
namespace {

Counters totals;  // Guarded by process_mutex.

}  // namespace

void count(std::uint64_t Counters::* counter) {
  const std::scoped_lock lock(process_mutex());
  ++(totals.*counter);
}

Counters counters() {
  const std::scoped_lock lock(process_mutex());
  return totals;
}

}  // namespace preheat
