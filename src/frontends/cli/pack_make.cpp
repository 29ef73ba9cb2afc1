// The commands that write a pack: `pack build`, `pack capture` and `pack merge`.
#include <algorithm>

#include "cache/pack/pack_entries.hpp"
#include "cache/pack/scopes.hpp"
#include "compile/request/flags.hpp"
#include "compile/request/request.hpp"
#include "frontends/cli/commands.hpp"
#include "frontends/cli/jobs_file.hpp"
#include "frontends/cli/output.hpp"
#include "frontends/shim/interception.hpp"
#include "util/config.hpp"
#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/foreground.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"
#include "util/subprocess.hpp"

namespace preheat::cli {
namespace {

int report_written(const CommonFlags& common, const std::string& pack, std::size_t entries) {
  const std::uint64_t bytes = fs::file_size(pack);
  print_result(common.json, {{"ok", true}, {"pack", pack}, {"entries", entries}, {"bytes", bytes}},
               fmt::format("{}: {} entries, {}", pack, entries, format_bytes(bytes)));
  return exit_done;
}

/// A job and the targets to build it for. If `targets` is empty, the job is built once, as it stands.
struct TargetedJob {
  JobLine line;
  std::vector<ListedTarget> targets;
};

/// Finds a job's targets: those of its "arch" field, or else the command's, or else those of its -gencode flags.
TargetedJob with_targets(JobLine line, const PackFlags& flags) {
  std::string& arch = line.request.options.arch;
  if (line.error) return {std::move(line), {}};
  if (arch.empty() && !flags.targets.empty()) return {std::move(line), flags.targets};
  try {
    line.request = normalise(line.request);
  } catch (const Error& error) {
    line.error = error;
    return {std::move(line), {}};
  }
  std::vector<ListedTarget> targets = parse_targets(arch);
  if (targets.size() == 1) targets.clear();
  return {std::move(line), std::move(targets)};
}

/// Returns one job for each line and each of its targets. A PCH serves one target, so the jobs are ordered by target:
/// a shard is a contiguous range of them, and then has few PCH files to make.
std::vector<JobLine> for_all_targets(const std::vector<JobLine>& lines, const PackFlags& flags) {
  std::vector<JobLine> jobs;
  std::vector<TargetedJob> targeted;
  std::size_t most_targets = 0;
  for (const JobLine& line : lines) {
    const TargetedJob& job = targeted.emplace_back(with_targets(line, flags));
    if (job.targets.empty()) jobs.push_back(job.line);
    most_targets = std::max(most_targets, job.targets.size());
  }
  for (std::size_t i = 0; i < most_targets; ++i) {
    for (const auto& [line, targets] : targeted) {
      const Emit emit = line.request.emit;
      if (i >= targets.size() || (targets[i].ptx && emit != Emit::cubin && emit != Emit::fatbin)) continue;
      Request& request = jobs.emplace_back(line).request;
      request = for_target(std::move(request), targets[i]);
      if (targets[i].is_native()) request.options.arch.clear();
      if (targets[i].ptx) request.emit = Emit::ptx;
    }
  }
  for (JobLine& job : jobs) job.subject.output.clear();
  return jobs;
}

}  // namespace

int pack_build(CommonFlags common, const PackFlags& flags) {
  const fs::path anchor = fs::canonical(fs::absolute(common.file).parent_path());
  const auto capture = std::make_shared<Capture>(flags.output, anchor);
  const std::shared_ptr<void> scope = enter_scope({.capture = capture});
  common.settings.pack_mode = PackMode::off;  // Do not copy stale code from an old pack.

  std::vector<JobLine> jobs = for_all_targets(read_jobs(common), flags);
  if (jobs.empty()) reject("{} has no jobs", common.file);
  const auto boundary = [&](std::size_t shard) {
    return jobs.begin() + static_cast<std::ptrdiff_t>(jobs.size() * shard / flags.shards);
  };
  const std::size_t failed = run_jobs(common, {boundary(flags.shard), boundary(flags.shard + 1)});
  if (failed != 0) fail(ErrorKind::compile, "{} of the jobs failed, so no pack was written", failed);
  return report_written(common, flags.output, capture->finish());
}

int pack_capture(const CommonFlags& common, const PackFlags& flags) {
  const std::vector<std::string>& command = common.pattern.options.flags;
  Capture capture(flags.output);
  // The command's processes leave their results in a spool directory. It lies beside the pack and not in /tmp, since
  // the processes may run on other machines, which are likelier to share that file system.
  const fs::path spool = temporary_beside(capture.path());
  if (::mkdir(spool.c_str(), 0700) != 0) fail_errno("cannot write beside {}", flags.output);
  const ScopeExit clean_up([&] { remove_tree(spool); });
  ::setenv(spools_variable, fmt::format("{}\n{}", spool.native(), environment_variable(spools_variable)).c_str(), 1);

  const shim::Interception interception;
  interception.set_variables();
  const int status = run_in_foreground(command);
  const shim::Summary summary = interception.summary();
  for (const std::string& warning : summary.warnings) host().on_warning(warning);
  for (const auto& [reason, count] : summary.reasons)
    host().on_warning(fmt::format("the pack lacks {} of NVRTC's compiles, since {}", count, reason));
  if (status != 0) fail(ErrorKind::system, "{} {}, so no pack was written", command.front(), describe_exit(status));
  capture.add_spool(spool);
  const std::size_t entries = capture.finish();
  if (entries == 0 && summary.reasons.empty())
    print_lines(stderr, "preheat: warning: the command asked preheat for no kernel, so the pack is empty");
  return report_written(common, flags.output, entries);
}

int pack_merge(const CommonFlags& common, const PackFlags& flags) {
  PackWriter writer(flags.output);
  for (const std::string& input : flags.packs) {
    const PackFile pack(input);
    pack.check_structure();
    for_each_entry(pack, [&](const PackEntry& /*entry*/, const PackFile::Images& images, std::size_t index) {
      writer.add(pack.image(images, index), input);
    });
    for (const TuningRecord& record : pack.tunings()) writer.add(record);
  }
  writer.write();
  return report_written(common, flags.output, writer.size());
}

}  // namespace preheat::cli
