#pragma once

#include <functional>
#include <vector>

#include <preheat/tuner.hpp>

namespace preheat {

/// Times each variant that has not been skipped, and fills in its trial. `sample(index)` gives one time in
/// milliseconds, or nothing once it has given that trial its reason for being skipped.
void run_contest(std::vector<Trial>& trials, const std::function<std::optional<double>(std::size_t)>& sample);

}  // namespace preheat
