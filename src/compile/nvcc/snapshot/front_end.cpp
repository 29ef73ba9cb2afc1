#include "compile/nvcc/snapshot/front_end.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "compile/nvcc/snapshot/claim.hpp"
#include "compile/nvcc/snapshot/front_end_job.hpp"
#include "compile/nvcc/snapshot/module_id_guess.hpp"
#include "compile/nvcc/snapshot/placeholders.hpp"
#include "compile/nvcc/steps/stretches.hpp"
#include "util/fields.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Another snapshot is worth its memory if it saves parsing this much, which takes some 50 ms.
constexpr std::size_t worthwhile_bytes = 192 << 10;
/// A front end with less memory than this has parsed nothing worth keeping.
constexpr std::uint64_t smallest_snapshot_bytes = 32 << 20;

/// These tools exit with 1 or 2 if they have found errors in the source.
bool reports_errors(int status) { return WIFEXITED(status) && (WEXITSTATUS(status) == 1 || WEXITSTATUS(status) == 2); }

void wait_for_gate(const Fd& gate) {
  for (pollfd watched{gate.get(), POLLIN, 0}; ::poll(&watched, 1, -1) <= 0;) {
  }
}

std::string module_id_path(const Step& step) {
  return step.module_id_from ? step.value_of("--module_id_file_name") : "";
}

step_protocol::Job new_job(const Step& step) {
  step_protocol::Job job{};
  fs::path(module_id_path(step)).filename().native().copy(job.awaited_file.data(), job.awaited_file.size() - 1);
  return job;
}

/// Checks that a front end which ran beside the module id's writer has read the id that the writer left in the end.
bool has_right_module_id(const Step& step, const StepContext& context, const Fd& gate) {
  if (!step.module_id_from) return true;
  wait_for_gate(gate);
  const std::string id = read_file_or_empty(context.folder / step_protocol::module_id_file);
  return !id.empty() && id == read_file_or_empty(context.directory / module_id_path(step));
}

/// Returns the offset beyond which no stop may lie. Code of the source's own that asks for its file's name ahead of a
/// stop would be told the placeholder, and might compute with it.
std::size_t last_place_for_placeholder(const std::vector<Stretch>& stretches, const std::string& source,
                                       const std::string& placeholder) {
  if (placeholder == source || !asks_for_file_names(stretches)) return nowhere;
  const auto own =
      std::ranges::find_if(stretches, [&](const Stretch& it) { return it.file == source && it.has_code(); });
  return own == stretches.end() ? nowhere : own->offset;
}

/// A unit's text, in the form in which it is fed to a front end that may become a snapshot.
///
/// Unless its lines must be `exact`, line markers that no token follows are left out. They tell through which files a
/// header was reached, and would keep apart two units that reach the same header through headers of their own.
class FrontEndText {
 public:
  FrontEndText(std::string_view text, const std::vector<Stretch>& stretches, const std::string& source,
               const std::string& placeholder, bool exact, std::string seed)
      : boundaries(std::move(seed)), given_(text) {
    fed_.reserve(text.size());
    const std::string_view folder = std::string_view(source).substr(0, source.rfind('/') + 1);
    int depth = 0;
    std::size_t include_begin = 0;
    const std::size_t last_stop = last_place_for_placeholder(stretches, source, placeholder);
    for (const Stretch& stretch : stretches) {
      if (stretch.enters_file() && depth == 0) include_begin = fed_.size();
      if (stretch.leaves_file() && depth == 1 && fed_.size() - include_begin > largest_include_)
        std::tie(largest_include_, largest_include_end_) = std::pair(fed_.size() - include_begin, fed_.size());
      depth += static_cast<int>(stretch.enters_file()) - static_cast<int>(stretch.leaves_file());
      if (!exact && stretch.is_blank() && !fed_.empty()) continue;
      if (stretch.offset <= last_stop) boundaries.offer(fed_, stretch.offset);
      const bool is_beside_source = !stretch.is_blank() && stretch.file.starts_with(folder) &&
                                    stretch.file.find('/', folder.size()) == nowhere && !fed_.empty();
      if (is_beside_source && own_text_begin_ == 0) own_text_begin_ = fed_.size();
      const std::string_view file = stretch.file == source ? placeholder : stretch.file;
      fed_.append("# ").append(std::to_string(stretch.line)).append(" \"").append(file).append("\"");
      fed_.append(stretch.flags).append("\n").append(stretch.text);
      while (!exact && fed_.ends_with("\n\n")) fed_.pop_back();
      if (depth > 0) headers_end_ = fed_.size();
    }
  }

  /// Chooses where to leave new snapshots, the most useful first.
  [[nodiscard]] std::set<std::size_t> choose_stops(const SnapshotLookup& lookup) const {
    std::vector<std::optional<std::size_t>> wanted{boundaries.near_end(headers_end_)};
    // This is as far as the unit is like an earlier one, and so is likely to be like the next.
    if (boundaries.size_at(lookup.seen) < headers_end_) wanted.push_back(lookup.seen);
    // Without that knowledge, siblings are likely to part at their own text, or after a library that dwarfs the rest.
    if (own_text_begin_ > headers_end_ / 2) wanted.push_back(boundaries.last_within(own_text_begin_));
    if (largest_include_ > headers_end_ / 2) wanted.push_back(boundaries.last_within(largest_include_end_));

    std::set<std::size_t> stops;
    for (const std::optional<std::size_t> stop : wanted) {
      const auto is_near = [&](std::size_t other) {
        return std::max(boundaries[other].size, boundaries.size_at(stop)) <
               std::min(boundaries[other].size, boundaries.size_at(stop)) + worthwhile_bytes;
      };
      // A snapshot just ahead of another is worth having if it is the one that two units can share.
      const bool is_shared = stop == lookup.seen;
      if (stop && stop > lookup.held && !(lookup.held && is_near(*lookup.held)) &&
          stops.size() < step_protocol::max_stops && (is_shared || std::ranges::none_of(stops, is_near)))
        stops.insert(*stop);
      // If that one is near enough to the end, it will do for this unit too.
      if (stop && is_shared && stops.contains(*stop))
        std::erase_if(stops, [&](std::size_t other) { return other > *stop && is_near(other); });
    }
    return stops;
  }

  /// Returns the text to feed. After the last stop the names have been put back, so from there it is as it was given.
  [[nodiscard]] std::string with_last_stop(std::size_t stop) const {
    std::string text = fed_.substr(0, boundaries[stop].size);
    const std::size_t offset = boundaries[stop].offset;
    const auto left_out = std::ranges::count(given_.substr(0, offset), '\n') - std::ranges::count(text, '\n');
    return text.append(static_cast<std::size_t>(left_out), '\n').append(given_.substr(offset));
  }

  Boundaries boundaries;

 private:
  std::string_view given_;
  std::string fed_;
  std::size_t headers_end_ = 0;
  std::size_t own_text_begin_ = 0;  ///< Where the first tokens from the source's own directory are.
  std::size_t largest_include_ = 0;
  std::size_t largest_include_end_ = 0;
};

/// Runs a front end with placeholders, from the best snapshot that there is, and leaves new ones on its way.
class SnapshotRun {
 public:
  SnapshotRun(const Step& step, const StepContext& context, const Snapshots& snapshots)
      : step_(step),
        context_(context),
        store_(snapshots.store),
        source_(step.value_of("--orig_src_file_name")),
        given_(read_file(context.directory / step.input, max_step_file_bytes)),
        stretches_(find_stretches(given_)),
        placeholders_(step, context.directory.empty() ? fs::current_path() : context.directory, has_relative_headers()),
        text_(given_, stretches_, source_, placeholders_.source(), step.needs_exact_lines(), seed(snapshots.domain)),
        lookup_(find_or_await_snapshot(store_, text_.boundaries, *context.cancelled)),
        stops_(choose_stops()) {}

  /// Returns nothing if the step is still to be run.
  std::optional<StepResult> run(const Fd& gate, SnapshotUse& use) {
    const std::optional<std::size_t> held_before = lookup_.held;
    std::optional<int> status;
    for (;;) {
      if (!lookup_.held && stops_.empty()) return std::nullopt;
      status = run_job(gate);
      if (*context_.cancelled) return StepResult{-1};
      const std::optional<std::uint64_t> limit = take_limit();
      if (!limit) break;
      stop_within(*limit);
    }
    // If the step that writes the module id has been run again, this one has failed through no fault of its own.
    const bool has_ended_well = status && (*status == 0 || reports_errors(*status));
    const bool has_right_id = !has_ended_well || has_right_module_id(step_, context_, gate);
    std::optional<StepResult> result = has_ended_well && has_right_id ? check(*status) : std::nullopt;
    use = stops_.empty() && lookup_.held == held_before ? SnapshotUse::used : SnapshotUse::created;
    if (result || *context_.cancelled) return result.value_or(StepResult{-1});
    use = SnapshotUse::failed;
    if (!has_right_id || (status && reports_errors(*status))) return std::nullopt;
    // The snapshots ahead of the last may be good. One that is not fails in its turn.
    store_.drop(text_.boundaries.keys()[last_stop()]);
    if (!stops_.empty() && status && WIFEXITED(*status)) store_.hold(failure_key(last_stop()), Snapshot::of_failure());
    if (lookup_.held && !status) store_.drop(text_.boundaries.keys()[*lookup_.held]);
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool has_relative_headers() const {
    return std::ranges::any_of(stretches_, [&](const Stretch& stretch) {
      return !stretch.file.starts_with('/') && stretch.file != source_ && stretch.enters_file();
    });
  }

  [[nodiscard]] std::string seed(const std::string& domain) const {
    Fields fields;
    fields.add("domain", domain).add("directory", placeholders_.directory());
    for (const std::string& word : placeholders_.words()) fields.add("word", word);
    return fields.digest();
  }

  [[nodiscard]] std::string failure_key(std::size_t stop) const { return "failed-" + text_.boundaries.keys()[stop]; }
  [[nodiscard]] std::size_t last_stop() const { return stops_.empty() ? lookup_.held.value_or(0) : stops_.back(); }

  [[nodiscard]] std::vector<std::size_t> choose_stops() const {
    std::vector<std::size_t> stops;
    if (lookup_.budget < smallest_snapshot_bytes) return stops;
    for (const std::size_t stop : text_.choose_stops(lookup_)) {
      if (!store_.find(std::array{failure_key(stop)}).held) stops.push_back(stop);
    }
    return stops;
  }

  /// Returns the front end's status, or nothing if its snapshot did not answer.
  std::optional<int> run_job(const Fd& gate) {
    const std::vector<std::string>& keys = text_.boundaries.keys();
    std::vector<Fd> claims;
    claims.reserve(stops_.size());
    for (const std::size_t stop : stops_) claims.push_back(claim_snapshot(store_, keys[stop]));
    step_protocol::Job job = new_job(step_);
    placeholders_.fill(job);
    for (const std::size_t stop : stops_) job.stops[job.stop_count++] = text_.boundaries[stop].size;
    write_file(context_.folder / step_protocol::text_file, text_.with_last_stop(last_stop()), 0600);
    FrontEndJob running(job, context_, gate, [&](std::size_t i, Snapshot snapshot) {
      snapshot.tool = step_.tool();
      snapshot.source = source_;
      store_.hold(keys[stops_[i]], std::move(snapshot));
      claims[i] = {};
    });
    return lookup_.held ? running.fork_from(lookup_.snapshot) : running.start_new(placeholders_.words());
  }

  /// Returns the offset that a front end has left if it gave up because it needed its module id.
  [[nodiscard]] std::optional<std::uint64_t> take_limit() const {
    const fs::path path = context_.folder / step_protocol::limit_file;
    std::uint64_t limit = 0;
    const std::string bytes = read_file_or_empty(path);
    if (bytes.size() != sizeof limit) return std::nullopt;
    ::unlink(path.c_str());
    std::memcpy(&limit, bytes.data(), sizeof limit);
    return limit;
  }

  /// Gives up the stops beyond `limit`, and plans a run from the last snapshot that is there to just ahead of it. The
  /// limit lies ahead of the last stop, so that run is shorter than the one that has failed.
  void stop_within(std::size_t limit) {
    for (const std::size_t stop : stops_) {
      if (text_.boundaries[stop].size > limit) store_.hold(failure_key(stop), Snapshot::of_failure());
    }
    stops_.clear();
    const std::optional<std::size_t> last = text_.boundaries.last_within(limit);
    lookup_ = last ? store_.find(std::span(text_.boundaries.keys()).first(*last + 1)) : SnapshotLookup{};
    if (text_.boundaries.size_at(last) >= text_.boundaries.size_at(lookup_.held) + worthwhile_bytes)
      stops_.push_back(last.value_or(0));
  }

  /// If a header has an external definition, the id is made there, as _HASH_LENGTH_NAME_... of the source's
  /// placeholder.
  [[nodiscard]] bool has_module_id_of_placeholder() const {
    if (!step_.has("--gen_module_id_file") || placeholders_.source() == source_) return false;
    const std::string id = read_file_or_empty(context_.directory / step_.value_of("--module_id_file_name"));
    return contains(id, fmt::format("_{}_", fs::path(placeholders_.source()).filename().native().size()));
  }

  /// Returns the result if it can be trusted.
  [[nodiscard]] std::optional<StepResult> check(int status) const {
    StepResult result = context_.result(status);
    placeholders_.restore(result.out);
    placeholders_.restore(result.err);
    const bool is_whole = result.succeeded() || (contains(result.err, "detected in the compilation of") &&
                                                 !contains(result.err, "catastrophic"));
    if (!is_whole || has_module_id_of_placeholder() || placeholders_.have_leaked(result.out + result.err))
      return std::nullopt;
    return result;
  }

  const Step& step_;
  const StepContext& context_;
  SnapshotStore& store_;
  const std::string source_;
  const std::string given_;
  const std::vector<Stretch> stretches_;
  const Placeholders placeholders_;
  const FrontEndText text_;
  SnapshotLookup lookup_;
  std::vector<std::size_t> stops_;
};

/// Runs the step without waiting for its module id first. Returns nothing if it is still to be run.
std::optional<StepResult> run_early(const Step& step, const StepContext& context, const Fd& gate,
                                    const Snapshots* snapshots, SnapshotUse& use) {
  use = SnapshotUse::none;
  if (snapshots != nullptr) {
    if (std::optional<StepResult> result = SnapshotRun(step, context, *snapshots).run(gate, use)) return result;
  }
  if (!step.module_id_from || use != SnapshotUse::none) return std::nullopt;
  // With no snapshot, it can still run beside the step that writes its module id.
  const int status = FrontEndJob(new_job(step), context, gate, {}).start_new(step.words);
  if (*context.cancelled || (status == 0 && has_right_module_id(step, context, gate))) return context.result(status);
  return std::nullopt;
}

}  // namespace

StepResult run_front_end(const Step& step, const StepContext& context, const Fd& gate, const Snapshots* snapshots,
                         SnapshotUse& use) {
  std::optional<ModuleIdGuess> guess;
  if (snapshots != nullptr && step.module_id_from) guess.emplace(step, context, *snapshots);
  std::optional<StepResult> result = run_early(step, context, gate, snapshots, use);
  wait_for_gate(gate);
  if (guess && guess->settle() && !result) result = run_early(step, context, gate, snapshots, use);
  return result ? *result : run_plainly(step.words, context);
}

}  // namespace preheat
