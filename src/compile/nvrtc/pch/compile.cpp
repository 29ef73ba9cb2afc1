#include "compile/nvrtc/pch/compile.hpp"

#include <algorithm>

#include "util/count.hpp"

namespace preheat {
namespace {

/// Each pass learns something, so a few suffice, unless headers or entries keep changing under it.
constexpr int most_passes = 12;

Step choose(const Workshop& shop, Unit& unit, const WaitOptions& wait_options) {
  if (shop.config.pch == PchMode::off) return Step::plain(PchStatus::off, "the settings turn it off");
  if (std::ranges::any_of(unit.environment,
                          [](const std::string& entry) { return entry.starts_with("NVRTC_DISABLE_PCH="); })) {
    return Step::plain(PchStatus::off, "NVRTC_DISABLE_PCH is set");
  }
  if (!unit.preamble->obstacle().empty()) return Step::plain(PchStatus::skipped, unit.preamble->obstacle());
  for (int pass = 0; pass < most_passes; ++pass) {
    Step step = Pass(shop, unit, wait_options).run();
    if (step.next != Step::Next::again) return step;
  }
  return Step::plain(PchStatus::unavailable, "its headers or its PCH files keep changing");
}

}  // namespace

std::optional<Reply> compile_unit(const Workshop& shop, Unit& unit, const WaitOptions& wait_options) {
  Step step = choose(shop, unit, wait_options);
  unit.awaited = step.next == Step::Next::wait ? step.reason : "";
  if (step.next == Step::Next::wait) return std::nullopt;
  unit.record.pch = step.status;
  unit.record.pch_reason = step.reason;
  if (step.next == Step::Next::finish) return std::move(step.reply);

  const std::shared_ptr<WorkerGroup> group = shop.pch_store.plain_workers(unit.environment);
  if (!greet(*group, unit, wait_options).has_pch && step.status != PchStatus::off) {
    unit.record.pch = PchStatus::unsupported;
    unit.record.pch_reason = unit.record.compiler + " has no precompiled headers; they came with 12.8";
  }
  if (step.status == PchStatus::fallback) count(&Counters::pch_fallbacks);
  const Timeline::Phase phase(unit.timeline, "compile");
  Reply reply = shop.pool.run(group, unit.task(shop.toolchain, PchAction::none, {}), wait_options);
  const bool works =
      reply.outcome == Outcome::compiled || (reply.outcome == Outcome::rejected && step.status == PchStatus::fallback);
  if (works && step.if_plain_works) step.if_plain_works();
  return reply;
}

}  // namespace preheat
