#include "kernels/tune/contest.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "util/interruption.hpp"

namespace preheat {
namespace {

// The median of five shrugs off two disturbances. Only a close race is worth more, and only while that is cheap.
constexpr int least_rounds = 5;
constexpr int most_rounds = 31;
constexpr double close_race = 1.25;
constexpr double budget_ms = 100;  ///< For each variant.

/// To the nanosecond, as a record holds it.
double median(std::vector<double> times) {
  const auto middle = times.begin() + (std::ssize(times) / 2);
  std::ranges::nth_element(times, middle);
  return std::round(*middle * 1e6) / 1e6;
}

}  // namespace

// The variants take turns, so that a drift of the GPU's clock falls on all alike.
void run_contest(std::vector<Trial>& trials, const std::function<std::optional<double>(std::size_t)>& sample) {
  std::vector<std::vector<double>> times(trials.size());
  for (int round = 0; round < most_rounds; ++round) {
    double best = INFINITY;
    for (const Trial& trial : trials) best = std::min(best, trial.ms.value_or(best));
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const bool in_race =
          trials[i].ms <= best * close_race && std::reduce(times[i].begin(), times[i].end()) < budget_ms;
      if (!trials[i].reason.empty() || (round >= least_rounds && !in_race)) continue;
      Interruptible::check();
      const std::optional<double> ms = sample(i);
      if (ms) times[i].push_back(*ms);
      trials[i].ms = ms ? std::optional(median(times[i])) : std::nullopt;
    }
  }
}

}  // namespace preheat
