#include "util/trace.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include <nlohmann/json.hpp>

#include "util/fail.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

using nlohmann::json;

constexpr std::string_view opening = "{\"traceEvents\":[\n";
constexpr std::string_view closing = "\n]}\n";

/// The monotonic clock is the same in every process of a machine, so their events line up.
double microseconds(Clock::time_point time) {
  return std::chrono::duration<double, std::micro>(time.time_since_epoch()).count();
}

/// Renders the request as an asynchronous track of its own, which includes its waits. Each span of work also appears on
/// the track of the thread that did it.
std::string render(const std::string& name, const Timeline& timeline, const json& details) {
  const std::string id = "0x" + random_name();
  std::string text;
  const auto add = [&](json event) {
    event["cat"] = "preheat";
    event["pid"] = ::getpid();
    if (!text.empty()) text += ",\n";
    text += event.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  const auto mark = [&](const char* type, const std::string& label, Clock::time_point time, const json& args) {
    add({{"ph", type}, {"name", label}, {"ts", microseconds(time)}, {"tid", ::getpid()}, {"id", id}, {"args", args}});
  };
  mark("b", name, timeline.start(), details);
  for (const Timeline::Span& span : timeline.spans()) {
    mark("b", span.phase, span.begin, json::object());
    mark("e", span.phase, span.end, json::object());
    if (span.thread == 0) continue;
    add({{"ph", "X"},
         {"name", span.phase},
         {"ts", microseconds(span.begin)},
         {"dur", microseconds(span.end) - microseconds(span.begin)},
         {"tid", span.thread},
         {"args", {{"request", name}}}});
  }
  mark("e", name, Clock::now(), json::object());
  return text;
}

/// Locks the trace file, and throws after about a second, because the holder may be a stopped process.
void lock(const Fd& fd, const fs::path& file) {
  for (int attempt = 0; ::flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++attempt) {
    if (attempt == 1000) fail(ErrorKind::system, "another process keeps {} locked", file.native());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool holds_at(const Fd& fd, std::string_view expected, off_t offset) {
  std::string found(expected.size(), '\0');
  return offset >= 0 && read_at(fd.get(), found, static_cast<std::uint64_t>(offset)) == found.size() &&
         found == expected;
}

}  // namespace

void append_trace(const fs::path& file, const std::string& name, const Timeline& timeline,
                  const std::map<std::string, std::string>& details) {
  const std::string events = render(name, timeline, details);
  const Fd fd = Fd::close_on_fork([&] { return ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666); });
  if (!fd) fail_errno("cannot write {}", file.native());
  lock(fd, file);
  const off_t size = ::lseek(fd.get(), 0, SEEK_END);
  if (size != 0) {
    const off_t end = size - static_cast<off_t>(closing.size());
    if (!holds_at(fd, opening, 0) || !holds_at(fd, closing, end)) {
      fail(ErrorKind::system, "{} holds something other than a trace, and is left as it is", file.native());
    }
    ::lseek(fd.get(), end, SEEK_SET);
  }
  if (!write_all(fd.get(), fmt::format("{}{}{}", size == 0 ? opening : ",\n", events, closing))) {
    fail_errno("cannot write {}", file.native());
  }
}

}  // namespace preheat
