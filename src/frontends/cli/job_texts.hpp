// Splitting a jobs file into the texts of its jobs, before any is parsed.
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
/// Lines that start with # or // are comments. Any other line that starts no valid object counts as one job, so that
/// it fails by itself and the others are still built. The results point into `text`.
std::vector<JobText> split_jobs(const std::string& text);

}  // namespace preheat::cli
