// The command `build`, which compiles the jobs of a file in parallel. `pack build` runs its jobs the same way.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <deque>

#include <fmt/core.h>
#include <preheat/compiler.hpp>

#include "frontends/cli/commands.hpp"
#include "frontends/cli/jobs_file.hpp"
#include "frontends/cli/output.hpp"
#include "util/timeline.hpp"

namespace preheat::cli {
namespace {

/// A line that redraws itself on a terminal, and is not shown elsewhere.
class ProgressBar {
 public:
  explicit ProgressBar(std::size_t total) : total_(total) {}

  void draw(std::size_t done) const {
    if (!visible_) return;
    constexpr std::size_t width = 30;
    const std::size_t filled = width * done / total_;
    std::fputs(fmt::format("\r[{}{}] {}/{}, {:.1f} s", std::string(filled, '#'), std::string(width - filled, '.'), done,
                           total_, seconds())
                   .c_str(),
               stderr);
  }
  void erase() const {
    if (visible_) std::fputs("\r\x1b[K", stderr);
  }
  [[nodiscard]] double seconds() const { return Seconds(Clock::now() - start_).count(); }

 private:
  std::size_t total_;
  bool visible_ = ::isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
};

/// Returns whether the job succeeded. `job` is null for a line that has an error of its own, and was not submitted.
bool save_and_report(const JobLine& line, const Job* job, const Report& report) {
  try {
    if (line.error) throw Error(*line.error);
    const Artifact artifact = job->get();
    if (!line.subject.output.empty()) artifact.save(line.subject.output);
    report.success(line.subject, artifact);
    return true;
  } catch (const Error& error) {
    report.failure(line.subject, error);
    return false;
  }
}

}  // namespace

std::size_t run_jobs(const CommonFlags& common, std::vector<JobLine> lines) {
  const Compiler compiler(common.settings);
  const ProgressBar progress(lines.size());
  std::vector<Request> requests;
  for (JobLine& line : lines) {
    if (!line.error) requests.push_back(std::move(line.request));
  }
  std::deque<Job> jobs;  // A job is dropped once it is reported, which frees its artifact.
  std::ranges::move(compiler.submit_all(std::move(requests)), std::back_inserter(jobs));

  const Report report(common.json);
  std::size_t reported = 0;
  std::size_t failed = 0;
  for (const JobLine& line : lines) {
    while (!line.error && !jobs.front().wait_for(Seconds(0.05))) {
      progress.draw(reported + static_cast<std::size_t>(std::ranges::count_if(jobs, &Job::done)));
    }
    progress.erase();
    if (!save_and_report(line, line.error ? nullptr : &jobs.front(), report)) ++failed;
    if (!line.error) jobs.pop_front();
    ++reported;
  }
  if (!common.json) fmt::print("{} built, {} failed, in {:.1f} s\n", lines.size() - failed, failed, progress.seconds());
  return failed;
}

int build(const CommonFlags& common) {
  std::vector<JobLine> jobs = read_jobs(common);
  if (jobs.empty()) print_lines(stderr, fmt::format("preheat: warning: {} has no jobs", common.file));
  return run_jobs(common, std::move(jobs)) == 0 ? exit_done : exit_failed;
}

}  // namespace preheat::cli
