#pragma once

#include <map>
#include <string>

#include "util/file.hpp"
#include "util/timeline.hpp"

namespace preheat {

/// Adds a finished request to a trace in the Trace Event format, which Perfetto opens. The file is whole JSON after
/// every call, and any number of threads and processes may share it.
void append_trace(const fs::path& file, const std::string& name, const Timeline& timeline,
                  const std::map<std::string, std::string>& details);

}  // namespace preheat
