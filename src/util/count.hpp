// Updates the process-wide counters that `preheat::counters()` reports.
#pragma once

#include <preheat/counters.hpp>

namespace preheat {

/// Adds one to a counter, such as `&Counters::compiles`. Any thread may call it.
void count(std::uint64_t Counters::* counter);

}  // namespace preheat
