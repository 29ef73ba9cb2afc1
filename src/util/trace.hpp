// Writes the trace file that PREHEAT_TRACE names.
#pragma once

#include <map>
#include <string>

#include "util/file.hpp"
#include "util/timeline.hpp"

namespace preheat {

/// Appends a finished request to a file in Chrome's Trace Event format, which Perfetto opens. The file is valid JSON
/// after every call, because each call overwrites the closing brackets and writes them again. Any number of threads and
/// processes may share one file.
void append_trace(const fs::path& file, const std::string& name, const Timeline& timeline,
                  const std::map<std::string, std::string>& details);

}  // namespace preheat
