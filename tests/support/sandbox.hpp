// The base fixture of the unit tests, and helpers for errors, child processes and workers.
#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <preheat/preheat.hpp>

#include "util/file.hpp"

namespace preheat {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

void PrintTo(PchStatus status, std::ostream* out);          // NOLINT(readability-identifier-naming): GoogleTest's name
void PrintTo(const Artifact& artifact, std::ostream* out);  // NOLINT(readability-identifier-naming)
void PrintTo(PchMode mode, std::ostream* out);              // NOLINT(readability-identifier-naming)
void PrintTo(Origin origin, std::ostream* out);             // NOLINT(readability-identifier-naming)
void PrintTo(ErrorKind kind, std::ostream* out);            // NOLINT(readability-identifier-naming)

/// Returns the `Error` that `action` throws. Fails the test if it throws none.
Error error_of(const std::function<void()>& action);
/// Polls `condition` for up to 30 s, and returns whether it became true.
bool eventually(const std::function<bool()>& condition);
/// Calls `fork`, but throws instead of returning -1, which `kill` and `waitpid` would take to mean every process.
pid_t checked_fork();
/// Runs `body` in a forked child, and returns whether it returned true there.
bool in_child(const std::function<bool()>& body);

/// Returns the children of `parent`, leaving out zombies.
std::vector<pid_t> children_of(pid_t parent);
/// Returns this process's workers. They are its grandchildren, since a parent worker forks them.
std::vector<pid_t> workers();
/// Waits for a running worker that has used 0.2 s of CPU time, and so is well into a long compile, and returns it.
pid_t busy_worker();

/// Sets an environment variable, and restores it when destroyed.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::string before_;
};

/// A fixture with its own folder, cache directory and TMPDIR, which are removed after the test. Its `settings` turn
/// precompiled headers on and the result cache off, so that every request reaches the compiler.
class Sandbox : public testing::Test {
 protected:
  Sandbox();
  ~Sandbox() override;

  /// Writes a file under `folder`, creating its directories, and returns its path.
  fs::path write(const fs::path& name, std::string_view text) const;  // NOLINT(modernize-use-nodiscard)
  /// Returns a request that compiles `source` to PTX for sm_90, with `folder / "include"` on the include path.
  [[nodiscard]] Request request(std::string source) const;
  /// Returns a request for `preamble` followed by a kernel that stores the expression `value`. Match it with `stores`.
  [[nodiscard]] Request storing(const std::string& value, const std::string& preamble = "#include <h.h>\n") const;
  /// Returns a request whose preamble takes far longer than any test, in little memory. Its source starts with `ahead`.
  [[nodiscard]] Request endless(const std::string& ahead = {}) const;
  /// Returns the files with this extension in the PCH store.
  [[nodiscard]] std::vector<fs::path> cached(const std::string& extension) const;
  /// Returns the messages that `settings.on_warning` has received.
  [[nodiscard]] std::vector<std::string> warnings() const;

  fs::path folder;
  Settings settings;

 private:
  Variable temporary_;
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
};

/// Matches an artifact of `Sandbox::storing` whose kernel stores `value`, and whose record has this status or origin.
testing::Matcher<const Artifact&> stores(int value, PchStatus status);
testing::Matcher<const Artifact&> stores(int value, Origin origin);

/// Damages a file by flipping one bit of the byte at `offset`.
void flip_bit(const fs::path& path, std::uintmax_t offset);

}  // namespace preheat
