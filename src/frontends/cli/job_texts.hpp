#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace preheat::cli {

/// The text of one job, and the line that it starts on.
struct JobText {
  int line = 0;
  std::string_view text;
};

/// Finds the jobs of a file: JSON objects that stand one after another or in an array, each on one line or on several.
/// A line that starts no JSON value is taken for one job, so that its error leaves the others to be built.
std::vector<JobText> split_jobs(const std::string& text);

}  // namespace preheat::cli
