#include "compile/nvrtc/pch/pass.hpp"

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

Pass::Pass(const Workshop& shop, Unit& unit, WaitOptions wait_options)
    : shop_(shop),
      unit_(unit),
      preamble_(*unit.preamble),
      wait_options_(std::move(wait_options)),
      location_(shop.pch_store.location_for(unit.domain, unit.environment)),
      domain_(location_.root.empty() ? fs::path() : location_.root / unit.domain),
      read_(domain_.read_macros()) {
  read_.insert(unit.read_macros.begin(), unit.read_macros.end());
  late_ = preamble_.late_macros(read_);
  variant_ = preamble_.digest(late_).substr(0, 32);
}

Step Pass::run() {
  const std::optional<Found> found = find();  // While NVRTC loads, if this is the first request.
  const WorkerInfo& info = greet(*location_.group, unit_, wait_options_);
  if (!info.has_pch) return Step::plain(PchStatus::unsupported, {});
  if (!info.has_heap && location_.mode == PchMode::automatic) {
    shop_.pch_store.drop_to_process("there is no room for the PCH heap at its address");
    return Step::again();
  }
  if (location_.root.empty()) return Step::plain(PchStatus::unavailable, location_.obstacle);
  if (!info.has_heap) return Step::plain(PchStatus::unavailable, "there is no room for the PCH heap");
  return found ? follow(*found) : miss();
}

std::optional<Pass::Found> Pass::find() {
  const Timeline::Phase phase(unit_.timeline, "pch_lookup");
  for (const std::string& id : domain_.entries(variant_)) {
    std::optional<Entry> entry = domain_.load(id);
    if (!entry || (entry->kind == EntryKind::too_large && entry->file.size <= shop_.config.cache_size)) {
      domain_.remove(id);
      unit_.wants_pch = true;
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

Step Pass::follow(const Found& found) {
  const Entry& entry = found.entry;
  unit_.record.pch_bytes = entry.file.heap_bytes;
  if (entry.kind == EntryKind::broken) {
    Step step = Step::plain(PchStatus::skipped, entry.reason);
    // Then it was only for want of a late macro, which it reaches by token pasting.
    step.if_plain_works = [domain = domain_, late = late_] {
      for (const std::string& macro : late) domain.note_read(macro);
    };
    return step;
  }
  if (entry.kind != EntryKind::ready) return Step::plain(PchStatus::unavailable, entry.reason);

  Proof proof;
  try {
    proof = await_proof(wait_options_);
  } catch (const Error& error) {
    return Step::plain(PchStatus::unavailable, error.message());
  }
  if (!proof.pch) return without_proof(proof);
  if (!late_.empty()) {
    const std::optional<NameTable> names = proof.names ? domain_.load_names(found.id) : NameTable("");
    if (!names) {
      domain_.remove(found.id);
      unit_.wants_pch = true;
    }
    if (!names || learn_read_macros(*names)) return Step::again();
  }
  if (entry.file.heap_bytes > location_.group->kind().heap_size) return grow_heap(entry.file.heap_bytes);
  return use(found);
}

Step Pass::use(const Found& found) {
  if (!unit_.made_pch) domain_.mark_reused(found.id);
  Task task = unit_.task(shop_.toolchain, PchAction::use, late_, &found.entry.headers);
  task.pch = found.entry.file;
  const Timeline::Phase phase(unit_.timeline, "compile");
  unit_.record.pch = unit_.made_pch ? PchStatus::created : PchStatus::hit;  // Should it time out.
  Reply reply = shop_.pool.run(location_.group, task, wait_options_);

  const std::optional<SplitLog> log = split_at_pch_line(reply.log);
  if (const std::string fault = find_fault(reply, log.has_value()); !fault.empty() || !log) {
    Step step = Step::plain(PchStatus::fallback, "the compile with the PCH failed: " + fault);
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
      with_late_macros(unit_.made_pch ? "made for this request" : "the preamble and its headers are unchanged");
  if (!unit_.made_pch) count(&Counters::pch_hits);
  return {Step::Next::finish, unit_.made_pch ? PchStatus::created : PchStatus::hit, std::move(reason),
          std::move(reply)};
}

Step Pass::miss() {
  if (unit_.made_pch)
    return Step::plain(PchStatus::unavailable, change_.empty() ? "its PCH was evicted at once" : change_);
  if (domain_.recent_strikes(variant_) >= most_strikes) {
    return Step::plain(PchStatus::unavailable, "its PCH has failed several times in the last hour");
  }
  if (!shop_.pch_store.may_write()) return Step::plain(PchStatus::unavailable, "a PCH could not be written lately");

  const std::string seen_as = sighting();
  unit_.wants_pch = unit_.wants_pch || unit_.request.reuse_preamble || domain_.seen(seen_as);
  const bool wanted = unit_.wants_pch || (unit_.batch && unit_.batch->shares_pch(unit_, read_));
  if (!wanted && domain_.recent_sightings() >= most_sightings) return defer(seen_as);
  // Headers that have changed may no longer read what they did; the creation finds out.
  if (!change_.empty() && !read_.empty() && unit_.read_macros.empty() && !unit_.waiting_since) {
    domain_.forget_read_macros();
    return Step::again();
  }
  if (!wanted) first_sighting_ = seen_as;
  return create_or_wait();
}

std::string Pass::sighting() const {
  if (change_.empty()) return variant_;
  const Request& request = unit_.request;
  return variant_ + "-" + digest_changes(changed_headers_, request.directory, request.headers).substr(0, 16);
}

Step Pass::defer(const std::string& sighting) {
  const Domain::Mark mark = domain_.mark_seen(sighting);
  if (mark == Domain::Mark::unwritable) return write_failed();
  if (mark == Domain::Mark::found) {  // Another has met it since we looked, as when threads start together.
    unit_.wants_pch = true;
    return create_or_wait();
  }
  std::string reason = change_.empty() ? "this variant of the preamble is new" : change_;
  Names early = preamble_.late_macros({});
  std::erase_if(early, [&](const std::string& macro) { return late_.contains(macro); });
  if (!early.empty()) reason += ", and its headers read " + join(std::vector(early.begin(), early.end()), ", ");
  return Step::plain(PchStatus::skipped,
                     reason + "; its last ones were never reused, so a PCH is made when it comes again");
}

std::string Pass::with_late_macros(std::string reason) const {
  if (!late_.empty()) reason += "; its headers never read " + join(std::vector(late_.begin(), late_.end()), ", ");
  return reason;
}

Proof Pass::await_proof(const WaitOptions& wait_options) {
  if (std::optional<Proof> known = shop_.pch_store.known_proof(location_)) return std::move(*known);
  const std::shared_future<Proof> proof = shop_.pch_store.prove(location_);
  while (proof.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (wait_options.heartbeat) wait_options.heartbeat();
  }
  return proof.get();
}

Step Pass::without_proof(const Proof& proof) {
  const std::string why = "the self-test failed: " + proof.detail;
  if (location_.mode != PchMode::automatic) return Step::plain(PchStatus::unavailable, why);
  shop_.pch_store.drop_to_process(why);
  return Step::again();
}

bool Pass::learn_read_macros(const NameTable& names) {
  bool learned = false;
  for (const std::string& macro : late_) {
    if (!names.may_hold(macro)) continue;
    note_read(macro);
    learned = true;
  }
  return learned;
}

void Pass::note_read(const std::string& macro) {
  unit_.read_macros.insert(macro);
  domain_.note_read(macro);
}

Step Pass::grow_heap(std::uint64_t bytes) {
  if (shop_.pch_store.grow_heap(unit_.domain, bytes)) return Step::again();
  return Step::plain(PchStatus::unavailable, fmt::format("its PCH needs a heap of {}", format_bytes(bytes)));
}

std::string Pass::tie() const {
  const std::string_view text = std::string_view(unit_.request.source).substr(0, preamble_.size());
  return Fields().add("name", unit_.request.name).add("text", text).digest();
}

}  // namespace preheat
