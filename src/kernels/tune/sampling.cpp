#include "kernels/tune/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "util/interruption.hpp"

namespace preheat {
namespace {

// Every variant gets five samples, because their median survives two outliers. Further samples go only to contenders,
// which are within 25% of the best, and only until a variant has used up its budget of GPU time.
constexpr int min_samples = 5;
constexpr int max_samples = 31;
constexpr double contender_ratio = 1.25;
constexpr double sampling_budget_ms = 100;

/// Returns the median rounded to the nanosecond, the precision of a stored record, so that it reads back unchanged.
double median(std::vector<double> times) {
  const auto middle = times.begin() + (std::ssize(times) / 2);
  std::ranges::nth_element(times, middle);
  return std::round(*middle * 1e6) / 1e6;
}

}  // namespace

// The variants are sampled round-robin, so that a drift in the GPU's clock speed affects them all alike.
void sample_variants(std::vector<Trial>& trials, const std::function<std::optional<double>(std::size_t)>& sample) {
  std::vector<std::vector<double>> times(trials.size());
  for (int round = 0; round < max_samples; ++round) {
    double best = INFINITY;
    for (const Trial& trial : trials) best = std::min(best, trial.ms.value_or(best));
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const bool is_contender =
          trials[i].ms <= best * contender_ratio && std::reduce(times[i].begin(), times[i].end()) < sampling_budget_ms;
      if (!trials[i].reason.empty() || (round >= min_samples && !is_contender)) continue;
      Interruptible::check();
      const std::optional<double> ms = sample(i);
      if (ms) times[i].push_back(*ms);
      trials[i].ms = ms ? std::optional(median(times[i])) : std::nullopt;
    }
  }
}

}  // namespace preheat
