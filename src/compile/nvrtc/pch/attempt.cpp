#include "compile/nvrtc/pch/attempt.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/request/log.hpp"
#include "util/count.hpp"
#include "util/fields.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// One failure may be chance, or one odd source. This many within an hour, and a variant's PCH costs more than it
/// saves.
constexpr int most_strikes = 3;

/// When this many variants or header states of a domain have each come once within the hour, the next is unlikely to
/// come twice: a header is under edit, or the headers read a macro that varies.
constexpr int most_sightings = 2;

/// Why a compile with a PCH cannot be taken for a plain one; empty if it can. An error in the user's source can.
std::string find_fault(const Reply& reply, bool used_pch) {
  if (reply.outcome != Outcome::compiled && reply.outcome != Outcome::rejected) return reply.cause;
  if (!used_pch) return fmt::format("NVRTC did not take it: {}", reply.log.substr(0, reply.log.find('\n')));
  if (shows_rewrite(reply))
    return "the result cites the preamble's code, or its headers define a macro such as `inline` or `device`";
  const std::string_view error = first_error(reply.log);
  return is_compilers_fault(error) ? std::string(error) : std::string();
}

}  // namespace

PchAttempt::PchAttempt(const PchContext& context, const TranslationUnit& unit, PchProgress& progress,
                       WaitOptions wait_options)
    : context_(context),
      unit_(unit),
      progress_(progress),
      preamble_(*unit.preamble()),
      wait_options_(std::move(wait_options)),
      location_(context.store.location_for(unit.domain(), unit.environment())),
      domain_(location_.root.empty() ? fs::path() : location_.root / unit.domain()),
      read_(domain_.read_macros()) {
  read_.insert(progress.read_macros.begin(), progress.read_macros.end());
  late_ = preamble_.late_macros(read_);
  variant_ = preamble_.digest(late_).substr(0, 32);
}

PchStep PchAttempt::run() {
  const std::optional<Found> found = find();  // This overlaps with the loading of NVRTC, if this is the first request.
  const WorkerInfo& nvrtc = await_nvrtc(*location_.group, unit_, context_.report, wait_options_);
  if (!nvrtc.has_pch) return PchStep::plain(PchStatus::unsupported, {});
  if (!nvrtc.has_heap && location_.mode == PchMode::automatic) {
    context_.store.drop_to_process("there is no room for the PCH heap at its address");
    return PchStep::again();
  }
  if (location_.root.empty()) return PchStep::plain(PchStatus::unavailable, location_.no_pch_reason);
  if (!nvrtc.has_heap) return PchStep::plain(PchStatus::unavailable, "there is no room for the PCH heap");
  PchStep step = found ? follow(*found) : miss();
  step.cuda_version = nvrtc.cuda_version;
  return step;
}

std::optional<PchAttempt::Found> PchAttempt::find() {
  const Timeline::Phase phase(context_.report.timeline, "pch_lookup");
  for (const std::string& id : domain_.entries(variant_)) {
    std::optional<PchEntry> entry = domain_.load(id);
    if (!entry || (entry->kind == PchEntryKind::too_large && entry->file.size <= context_.config.cache_size)) {
      domain_.remove(id);
      progress_.wants_pch = true;
      continue;
    }
    if (!entry->tied_to.empty() && entry->tied_to != tie()) continue;
    std::string change = unit_.find_change(entry->headers, entry->offered);
    if (change.empty()) return Found{id, std::move(*entry)};
    if (change_.empty()) {
      change_ = std::move(change);
      changed_headers_ = std::move(entry->headers);
    }
  }
  return std::nullopt;
}

PchStep PchAttempt::follow(const Found& found) {
  const PchEntry& entry = found.entry;
  context_.report.record.pch_bytes = entry.file.heap_bytes;
  if (entry.kind == PchEntryKind::broken) {
    PchStep step = PchStep::plain(PchStatus::skipped, entry.reason);
    // Then it was only for want of a late macro, which it reaches by token pasting.
    step.if_plain_works = [domain = domain_, late = late_] {
      for (const std::string& macro : late) domain.note_read(macro);
    };
    return step;
  }
  if (entry.kind != PchEntryKind::ready) return PchStep::plain(PchStatus::unavailable, entry.reason);

  SelfTestResult proof;
  try {
    proof = await_self_test(wait_options_);
  } catch (const Error& error) {
    return PchStep::plain(PchStatus::unavailable, error.message());
  }
  if (!proof.pch) return after_failed_self_test(proof);
  if (!late_.empty()) {
    const std::optional<NameTable> names = proof.names ? domain_.load_names(found.id) : NameTable("");
    if (!names) {
      domain_.remove(found.id);
      progress_.wants_pch = true;
    }
    if (!names || learn_read_macros(*names)) return PchStep::again();
  }
  if (entry.file.heap_bytes > location_.group->kind().heap_size) return grow_heap(entry.file.heap_bytes);
  return use(found);
}

PchStep PchAttempt::use(const Found& found) {
  if (!progress_.made_pch) domain_.mark_reused(found.id);
  Task task = unit_.task(PchAction::use, late_, &found.entry.headers);
  task.pch = found.entry.file;
  const Timeline::Phase phase(context_.report.timeline, "compile");
  context_.report.record.pch = progress_.made_pch ? PchStatus::created : PchStatus::hit;  // Should it time out.
  Reply reply = context_.pool.run(location_.group, task, wait_options_);

  const std::optional<SplitLog> log = split_at_pch_line(reply.log);
  if (const std::string fault = find_fault(reply, log.has_value()); !fault.empty() || !log) {
    PchStep step = PchStep::plain(PchStatus::fallback, "the compile with the PCH failed: " + fault);
    const auto discard = [domain = domain_, id = found.id, variant = variant_] {
      domain.remove(id);
      domain.mark_seen(variant);  // It has shown that it is wanted.
    };
    if (reply.outcome == Outcome::pch_damaged) {
      discard();
    } else {
      step.if_plain_works = [discard, domain = domain_, variant = variant_] {
        discard();
        domain.add_strike(variant);
      };
    }
    return step;
  }
  reply.log = join_logs(found.entry.log, preamble_.restore_log(log->after, found.entry.maker, found.entry.macro_lines));
  // NVRTC looks at the folder of the source that made the PCH, and not in search of a header.
  std::erase(reply.headers.absent, fs::path(found.entry.maker).parent_path().native());
  reply.headers.add(unit_.as_own(found.entry.headers, found.entry.maker));
  std::string reason =
      with_late_macros(progress_.made_pch ? "made for this request" : "the preamble and its headers are unchanged");
  if (!progress_.made_pch) count(&Counters::pch_hits);
  return {PchStep::Next::finish, progress_.made_pch ? PchStatus::created : PchStatus::hit, std::move(reason),
          std::move(reply)};
}

PchStep PchAttempt::miss() {
  if (progress_.made_pch)
    return PchStep::plain(PchStatus::unavailable, change_.empty() ? "its PCH was evicted at once" : change_);
  if (domain_.recent_strikes(variant_) >= most_strikes) {
    return PchStep::plain(PchStatus::unavailable, "its PCH has failed several times in the last hour");
  }
  if (!context_.store.may_write()) return PchStep::plain(PchStatus::unavailable, "a PCH could not be written lately");

  const std::string seen_as = sighting();
  progress_.wants_pch = progress_.wants_pch || unit_.request().reuse_preamble || domain_.seen(seen_as);
  const bool wanted = progress_.wants_pch || context_.batch.shares_pch(unit_, read_);
  if (!wanted && domain_.recent_sightings() >= most_sightings) return defer(seen_as);
  // Headers that have changed may no longer read what they did; the creation finds out.
  if (!change_.empty() && !read_.empty() && progress_.read_macros.empty() && !progress_.waiting_since) {
    domain_.forget_read_macros();
    return PchStep::again();
  }
  if (!wanted) first_sighting_ = seen_as;
  return create_or_wait();
}

std::string PchAttempt::sighting() const {
  if (change_.empty()) return variant_;
  const Request& request = unit_.request();
  return variant_ + "-" + digest_changes(changed_headers_, request.directory, request.headers).substr(0, 16);
}

PchStep PchAttempt::defer(const std::string& sighting) {
  const PchDomain::Mark mark = domain_.mark_seen(sighting);
  if (mark == PchDomain::Mark::unwritable) return write_failed();
  if (mark == PchDomain::Mark::found) {  // Another has met it since we looked, as when threads start together.
    progress_.wants_pch = true;
    return create_or_wait();
  }
  std::string reason = change_.empty() ? "this variant of the preamble is new" : change_;
  Names early = preamble_.late_macros({});
  std::erase_if(early, [&](const std::string& macro) { return late_.contains(macro); });
  if (!early.empty()) reason += ", and its headers read " + join(std::vector(early.begin(), early.end()), ", ");
  return PchStep::plain(PchStatus::skipped,
                        reason + "; its last ones were never reused, so a PCH is made when it comes again");
}

std::string PchAttempt::with_late_macros(std::string reason) const {
  if (!late_.empty()) reason += "; its headers never read " + join(std::vector(late_.begin(), late_.end()), ", ");
  return reason;
}

SelfTestResult PchAttempt::await_self_test(const WaitOptions& wait_options) {
  if (std::optional<SelfTestResult> known = context_.store.known_self_test(location_)) return std::move(*known);
  const std::shared_future<SelfTestResult> proof = context_.store.start_self_test(location_);
  while (proof.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (wait_options.heartbeat) wait_options.heartbeat();
  }
  return proof.get();
}

PchStep PchAttempt::after_failed_self_test(const SelfTestResult& proof) {
  const std::string why = "the self-test failed: " + proof.detail;
  if (location_.mode != PchMode::automatic) return PchStep::plain(PchStatus::unavailable, why);
  context_.store.drop_to_process(why);
  return PchStep::again();
}

bool PchAttempt::learn_read_macros(const NameTable& names) {
  bool learned = false;
  for (const std::string& macro : late_) {
    if (!names.may_hold(macro)) continue;
    note_read(macro);
    learned = true;
  }
  return learned;
}

void PchAttempt::note_read(const std::string& macro) {
  progress_.read_macros.insert(macro);
  domain_.note_read(macro);
}

PchStep PchAttempt::grow_heap(std::uint64_t bytes) {
  if (context_.store.grow_heap(unit_.domain(), bytes)) return PchStep::again();
  return PchStep::plain(PchStatus::unavailable, fmt::format("its PCH needs a heap of {}", format_bytes(bytes)));
}

std::string PchAttempt::tie() const {
  const std::string_view text = std::string_view(unit_.request().source).substr(0, preamble_.size());
  return Fields().add("name", unit_.request().name).add("text", text).digest();
}

}  // namespace preheat
