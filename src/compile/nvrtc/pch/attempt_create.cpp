// The part of a pass that makes a PCH.
#include <algorithm>

#include <fmt/core.h>

#include "compile/nvrtc/pch/attempt.hpp"
#include "compile/request/log.hpp"
#include "util/count.hpp"
#include "util/fail.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Longer than any preamble takes; past it, the maker is taken to be caught in a loop.
constexpr Seconds longest_wait{60};

/// Stopping at the first header that names a late macro saves most of a wasted creation. With many such macros, one
/// whole run that finds them all is quicker.
constexpr int most_early_stops = 2;

/// The self-test starts once a creation has taken this long. A preamble that is tiny, or fails at once, is done sooner
/// and should not share the cores with it; beside a large one, it is over before its verdict is needed.
constexpr std::chrono::milliseconds self_test_delay{100};

bool is_about_pch(std::string_view diagnostic) {
  const std::string_view line = compilers_words(diagnostic);
  return contains(line, "PCH file") || contains(line, "PCH creation") || contains(line, "precompiled header");
}

/// The first line of the first such diagnostic; empty if there is none.
std::string_view find_pch_diagnostic(std::string_view log) {
  const std::vector<std::string_view> lines = split(log, '\n');
  const auto found =
      std::ranges::find_if(lines, [](std::string_view line) { return !line.starts_with(' ') && is_about_pch(line); });
  return found == lines.end() ? std::string_view() : *found;
}

/// False if the log cannot be made that of a plain compile: the flags have turned such a warning into an error, or have
/// asked for brief diagnostics, which no empty line tells apart.
bool drop_pch_warnings(std::string& log) {
  const std::string_view diagnostic = find_pch_diagnostic(log);
  if (diagnostic.empty()) return true;
  if (!first_error(diagnostic).empty() || !contains(log, "\n\n")) return false;
  log = drop_diagnostics(log, is_about_pch);
  return find_pch_diagnostic(log).empty();
}

std::string refusal_in(std::string_view log) {
  if (const std::string_view diagnostic = find_pch_diagnostic(log); !diagnostic.empty()) return std::string(diagnostic);
  return "NVRTC makes no PCH of this preamble, as when a header uses __DATE__, __TIME__ or #line";
}

}  // namespace

PchStep PchAttempt::create_or_wait() {
  SingleFlight::Ticket ticket(context_.store.single_flight(),
                              domain_.creation_of(variant_, std::min(longest_wait, wait_options_.timeout)),
                              progress_.waiting_since);
  if (ticket.must_wait()) return {PchStep::Next::wait, PchStatus::skipped, unit_.domain() + variant_};
  if (!ticket.leads()) return PchStep::plain(PchStatus::skipped, "another request has long been making its PCH");
  domain_.remove_unfinished(variant_);
  // Another may have finished between our look and our lock.
  const PchDomain now(location_.root / unit_.domain());
  if (now.entries(variant_) != domain_.entries(variant_) || now.read_macros() != domain_.read_macros())
    return PchStep::again();
  return create(ticket);
}

PchStep PchAttempt::create(SingleFlight::Ticket& ticket) {
  std::optional<Timeline::Phase> phase(std::in_place, context_.report.timeline, "pch_create");
  Task task = unit_.task(PchAction::create, late_);
  task.pch.path = domain_.temporary_path(variant_);
  task.watched.assign(late_.begin(), late_.end());
  task.stop_at_watched = progress_.early_stops < most_early_stops;
  task.scan_includes = !late_.empty() && progress_.read_macros.empty();
  const ScopeExit clean_up([&] { remove_tree(task.pch.path); });

  Clock::time_point self_test_at = Clock::now() + self_test_delay;
  WaitOptions wait_options = wait_options_;
  wait_options.heartbeat = [&] {
    ticket.heartbeat();
    if (wait_options_.heartbeat) wait_options_.heartbeat();
    if (Clock::now() < self_test_at) return;
    self_test_at = Clock::time_point::max();
    context_.store.start_self_test(location_);
  };
  std::optional<PchStep> step;
  Reply reply = context_.pool.run(location_.group, task, wait_options, [&](Reply& report) {
    step = conclude_preamble(report, wait_options);
    ticket.release();  // The PCH is published, so others may use it while this compile goes on.
    phase.emplace(context_.report.timeline, "compile");
    return step->next == PchStep::Next::finish;
  });
  if (!step) step = conclude_preamble(reply, wait_options);
  return step->next == PchStep::Next::finish ? conclude_compile(std::move(*step), std::move(reply)) : std::move(*step);
}

PchStep PchAttempt::conclude_preamble(Reply& reply, const WaitOptions& wait_options) {
  const Creation& creation = reply.creation;
  const std::string_view error = first_error(reply.log);
  if (is_compilers_fault(error) && !creation.write_failed && creation.heap_wanted == 0) reply.cause = error;
  if (!reply.cause.empty()) {
    PchStep step = PchStep::plain(PchStatus::fallback, "making the PCH failed: " + reply.cause);
    step.if_plain_works = [domain = domain_, variant = variant_] { domain.add_strike(variant); };
    return step;
  }
  if (!creation.watched_found.empty()) {
    for (const std::string& macro : creation.watched_found) note_read(macro);
    if (creation.compiled) ++progress_.early_stops;
    return PchStep::again();
  }
  if (creation.heap_wanted != 0) return grow_heap(std::max(creation.heap_wanted, location_.group->kind().heap_size));
  if (creation.write_failed) return write_failed();
  try {
    return creation.written ? keep(reply, wait_options) : explain_failure(reply, wait_options);
  } catch (const Error& trouble) {
    return PchStep::plain(PchStatus::unavailable, trouble.message());
  }
}

PchStep PchAttempt::keep(Reply& reply, const WaitOptions& wait_options) {
  Creation& creation = reply.creation;
  // This compile has used no PCH, so it needs the self-test only to show that it could do without the late macros.
  if (const auto proof = late_.empty() ? context_.store.known_self_test(location_) : await_self_test(wait_options)) {
    if (!proof->pch) return after_failed_self_test(*proof);
    if (!proof->names) creation.names.clear();
  }
  if (learn_read_macros(NameTable(creation.names))) return PchStep::again();

  PchEntry entry;
  entry.file = creation.file;
  entry.headers = std::move(creation.headers);
  entry.offered = unit_.header_names();
  entry.log = split_at_pch_line(reply.log).value_or(SplitLog{}).before;
  entry.maker = unit_.request().name;
  entry.macro_lines = preamble_.macro_lines();
  std::erase_if(entry.macro_lines, [&](const auto& macro) { return late_.contains(macro.first); });
  if (creation.uses_source_name || creation.includes_source || contains(entry.log, unit_.request().name))
    entry.tied_to = tie();
  if (creation.includes_source) {
    entry.kind = PchEntryKind::refused;
    entry.reason = "its headers include the source itself";
  } else if (contains(entry.log, resume_function)) {
    entry.kind = PchEntryKind::refused;
    entry.reason = "the code ahead of its includes draws a warning";
  } else if (creation.holds_module_id) {
    entry.kind = PchEntryKind::refused;
    entry.reason = "its headers fix names that depend on the rest of the source";
  } else if (entry.file.size > context_.config.cache_size) {
    entry.kind = PchEntryKind::too_large;
    entry.reason =
        fmt::format("its PCH takes {}, more than the cache may (PREHEAT_CACHE_SIZE)", format_bytes(entry.file.size));
  }
  const std::optional<std::string> id = publish(entry, creation.names);
  if (!id) return write_failed();
  if (entry.kind != PchEntryKind::ready) return {PchStep::Next::finish, PchStatus::unavailable, entry.reason};

  if (!first_sighting_.empty()) domain_.mark_seen(first_sighting_);
  evict(location_.root, context_.config.cache_size);
  context_.report.record.pch_bytes = entry.file.heap_bytes;
  if (!domain_.holds(*id)) {
    return {PchStep::Next::finish, PchStatus::skipped,
            "the cache has no room for the PCH of a new preamble; it is kept when that comes again"};
  }
  progress_.made_pch = true;
  context_.report.record.pch = PchStatus::created;  // Should it time out.
  count(&Counters::pch_creations);
  return {PchStep::Next::finish, PchStatus::created,
          with_late_macros("made for this request" + (change_.empty() ? "" : ", since " + change_))};
}

// The entry that this leaves sends other requests straight to a plain compile, for as long as the headers stay so.
PchStep PchAttempt::explain_failure(Reply& reply, const WaitOptions& wait_options) {
  Creation& creation = reply.creation;
  const bool broken = !creation.reached_checkpoint || contains(reply.log, "because there were compilation errors");
  // With no PCH written, the compile ran on to the end. It stands if the preamble never looked for a late macro: no
  // header named one, and none is among the names on the heap. An error does not wait for the self-test of the latter.
  bool stands = late_.empty();
  if (!stands && !creation.names.empty()) {
    const auto proof = broken ? context_.store.known_self_test(location_) : await_self_test(wait_options);
    stands = !proof || proof->names;
    if (stands && learn_read_macros(NameTable(creation.names))) return PchStep::again();
  }
  PchEntry entry;
  entry.kind = broken ? PchEntryKind::broken : PchEntryKind::refused;
  entry.reason = broken ? "the preamble does not compile" : refusal_in(reply.log);
  entry.headers = std::move(creation.headers);
  entry.offered = unit_.header_names();
  const bool published = publish(entry).has_value();
  if (!stands) return published ? PchStep::again() : write_failed();
  return {PchStep::Next::finish, broken ? PchStatus::skipped : PchStatus::unavailable, entry.reason};
}

PchStep PchAttempt::conclude_compile(PchStep step, Reply reply) {
  const std::string_view error = first_error(reply.log);
  if (is_compilers_fault(error)) reply.cause = error;
  if (!reply.cause.empty())
    return PchStep::plain(PchStatus::fallback, "the compile that made the PCH failed: " + reply.cause);
  if (const std::optional<SplitLog> log = split_at_pch_line(reply.log)) reply.log = log->before + log->after;
  if (reply.creation.incomplete || !drop_pch_warnings(reply.log))
    return step.status == PchStatus::created ? PchStep::again() : PchStep::plain(step.status, step.reason);
  if (shows_rewrite(reply)) return PchStep::plain(step.status, step.reason);
  reply.log = preamble_.restore_log(reply.log, unit_.request().name, {});
  step.reply = std::move(reply);
  return step;
}

std::optional<std::string> PchAttempt::publish(const PchEntry& entry, const std::string& names) {
  try {
    return domain_.publish(variant_, entry, names, !first_sighting_.empty());
  } catch (const Error&) {
    return std::nullopt;
  }
}

PchStep PchAttempt::write_failed() {
  context_.store.note_write_failure(location_);
  return PchStep::plain(PchStatus::unavailable, "cannot write to " + location_.root.native());
}

}  // namespace preheat
