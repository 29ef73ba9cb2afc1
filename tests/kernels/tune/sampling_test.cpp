#include "kernels/tune/sampling.hpp"

#include "support/sandbox.hpp"

namespace preheat {
namespace {

TEST(Sampling, DisturbancesDoNotDecideAndOnlyACloseCheapRaceGoesOn) {
  std::vector<Trial> trials{{"disturbed"}, {"close"}, {"slow"}, {"fails late"}, {"skipped", {}, "it did not compile"}};
  std::vector<int> samples(trials.size());
  sample_variants(trials, [&](std::size_t index) -> std::optional<double> {
    const int round = samples[index]++;
    if (index == 0) return round < 2 ? 9 : 1;
    if (index != 3) return index == 1 ? 1.125 : 2;
    if (round < 2) return 0.5;
    trials[index].reason = "it failed";
    return std::nullopt;
  });
  EXPECT_THAT(samples, ElementsAre(31, 31, 5, 3, 0));
  EXPECT_THAT(trials, ElementsAre(Trial{"disturbed", 1}, Trial{"close", 1.125}, Trial{"slow", 2},
                                  Trial{"fails late", {}, "it failed"}, Trial{"skipped", {}, "it did not compile"}));

  std::vector<Trial> lengthy{{"a second"}};
  int count = 0;
  sample_variants(lengthy, [&](std::size_t /*index*/) { return ++count, 1000.0; });
  EXPECT_EQ(count, 5);
}

}  // namespace
}  // namespace preheat
