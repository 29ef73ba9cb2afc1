// Reading the jobs file of `build` and `pack build`. docs/command-line.md gives its format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <preheat/error.hpp>
#include <preheat/request.hpp>

#include "frontends/cli/report.hpp"

namespace preheat::cli {

/// One line of a jobs file: a request, or what is wrong with it.
struct JobLine {
  Subject subject;
  Request request;
  std::optional<Error> error;
};

struct CommonFlags;

/// Reads the jobs of `common.file`, and their sources. A job's own fields win over the command's flags. A faulty job
/// gets its `error` set; this throws only if the file as a whole is unusable.
std::vector<JobLine> read_jobs(const CommonFlags& common);

}  // namespace preheat::cli
