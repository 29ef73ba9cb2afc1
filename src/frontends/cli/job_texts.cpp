#include "frontends/cli/job_texts.hpp"

#include <algorithm>
#include <sstream>

#include <nlohmann/json.hpp>

#include "util/strings.hpp"

namespace preheat::cli {
namespace {

/// Returns the length of the JSON object that starts at offset `at`, or 0 if no valid one does.
std::size_t object_length(std::istringstream& stream, std::size_t at) {
  stream.clear();
  stream.seekg(static_cast<std::streamoff>(at));
  nlohmann::json value;
  try {
    stream >> value;
  } catch (const nlohmann::json::exception&) {
    return 0;
  }
  return static_cast<std::size_t>(stream.tellg()) - at;
}

}  // namespace

std::vector<JobText> split_jobs(const std::string& text) {
  std::istringstream stream(text);
  std::vector<JobText> jobs;
  bool in_array = false;
  int line = 1;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const std::string_view rest_of_line = rest.substr(0, rest.find('\n'));
    const std::size_t next = rest.find_first_not_of(" \t\n", 1);
    const bool opens_array = rest[0] == '[' && next != nowhere && contains("{]", rest.substr(next, 1));
    std::size_t length = 1;
    if (rest[0] == '#' || rest.starts_with("//")) {
      length = rest_of_line.size();
    } else if (in_array ? rest[0] == ']' : opens_array) {
      in_array = !in_array;
    } else if (!trim(rest.substr(0, 1)).empty() && (!in_array || rest[0] != ',')) {
      length = rest[0] == '{' ? object_length(stream, at) : 0;
      // Outside an array, whatever else is on the job's last line is a mistake, which the job's error then names.
      if (length == 0 || !in_array) length = std::min(rest.find('\n', length), rest.size());
      jobs.push_back({line, trim(rest.substr(0, length))});
    }
    line += static_cast<int>(std::ranges::count(rest.substr(0, length), '\n'));
    at += length;
  }
  if (in_array) jobs.push_back({line, "["});  // The file is cut short, and this job's error says so.
  return jobs;
}

}  // namespace preheat::cli
