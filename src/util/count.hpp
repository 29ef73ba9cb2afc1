#pragma once

#include <preheat/counters.hpp>

namespace preheat {

/// Adds one to a counter of this process, such as `&Counters::compiles`.
void count(std::uint64_t Counters::* counter);

}  // namespace preheat
