// Decides how often each variant of a tuning is timed. It makes no GPU call, so it is tested without one.
#pragma once

#include <functional>
#include <vector>

#include <preheat/tuner.hpp>

namespace preheat {

/// Times each variant whose trial has no `reason` to be skipped, and sets the trial's `ms` to the median.
///
/// `sample(index)` times one launch and returns the milliseconds. If the variant fails, it must set that trial's
/// `reason` and return nothing; the variant is then not sampled again.
void sample_variants(std::vector<Trial>& trials, const std::function<std::optional<double>(std::size_t)>& sample);

}  // namespace preheat
