// What the processes of a command tell whoever runs it: lines of "EVENT MICROSECONDS TEXT", each appended with one
// write as it happens, so that a process which is killed has still been counted. The hook uses this, so it needs no C++
// runtime.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace preheat::shim {

/// Names the journals, one on each line: runs may nest.
constexpr const char* journals_variable = "PREHEAT_EXEC_JOURNALS";

enum class Event : char {
  diverted = 'd',  ///< A process loaded this NVRTC.
  compiled = 'c',  ///< With this `PchStatus`.
  hit = 'h',       ///< From this `Origin`.
  refused = 'r',   ///< A pack was required, and had no such compile.
  passed = 'p',    ///< For this reason.
  escaped = 'e',   ///< An NVRTC could not be diverted; the text says why.
  large = 'l',     ///< This program is large enough to have NVRTC inside it.
};

inline void record(Event event, const char* text, std::uint64_t microseconds = 0) {
  std::array<char, 2 * PATH_MAX> line{};
  std::snprintf(line.data(), line.size() - 1, "%c %ju %s", static_cast<char>(event), std::uintmax_t{microseconds},
                text);
  const std::size_t size = std::strlen(line.data());
  std::ranges::replace(line, '\n', ' ');
  line[size] = '\n';

  std::array<char, PATH_MAX> path{};
  for (const char* next = std::getenv(journals_variable); next != nullptr && *next != '\0';) {
    const std::size_t length = std::strcspn(next, "\n");
    std::snprintf(path.data(), path.size(), "%.*s", static_cast<int>(length), next);
    next += length + (next[length] == '\n' ? 1 : 0);
    const int fd =
        ::open(path.data(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);  // It is gone once its run is over.
    if (fd < 0) continue;
    [[maybe_unused]] const ssize_t written = ::write(fd, line.data(), size + 1);
    ::close(fd);
  }
}

}  // namespace preheat::shim
