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

struct Common;

/// The jobs of `common.file`. A line's own fields win over the flags. Throws only if the file as a whole is unusable.
std::vector<JobLine> read_jobs(const Common& common);

}  // namespace preheat::cli
