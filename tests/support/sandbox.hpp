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

/// The `Error` that `action` throws. Fails the test if it throws none.
Error error_of(const std::function<void()>& action);
/// Polls for up to 30 s.
bool eventually(const std::function<bool()>& condition);
/// Throws where `fork` returns -1, which `kill` and `waitpid` would take to mean every process.
pid_t checked_fork();
/// Runs `body` in a forked child; whether it returned true.
bool in_child(const std::function<bool()>& body);

/// The live processes whose parent is `parent`.
std::vector<pid_t> children_of(pid_t parent);
/// This process's workers, without their parents.
std::vector<pid_t> workers();
/// A worker that has used a fifth of a second, and so is well into a long compile.
pid_t busy_worker();

/// Sets a variable for as long as it lives.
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

/// A test with a folder, a cache and a temporary directory of its own. It keeps no results, unless it asks to.
class Sandbox : public testing::Test {
 protected:
  Sandbox();
  ~Sandbox() override;

  /// Makes the folders on the way too.
  fs::path write(const fs::path& name, std::string_view text) const;  // NOLINT(modernize-use-nodiscard)
  /// For sm_90, to PTX, with the folder's `include` on the path.
  [[nodiscard]] Request request(std::string source) const;
  /// A kernel that stores `value`, after `preamble`.
  [[nodiscard]] Request storing(const std::string& value, const std::string& preamble = "#include <h.h>\n") const;
  /// A source whose preamble takes far longer than any test, in little memory.
  [[nodiscard]] Request endless(const std::string& ahead = {}) const;
  /// All that lies in the cache with this extension.
  [[nodiscard]] std::vector<fs::path> cached(const std::string& extension) const;
  [[nodiscard]] std::vector<std::string> warnings() const;

  fs::path folder;
  Settings settings;

 private:
  Variable temporary_;
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
};

/// Matches an artifact from `Sandbox::storing`.
testing::Matcher<const Artifact&> stores(int value, PchStatus status);
testing::Matcher<const Artifact&> stores(int value, Origin origin);

void flip_bit(const fs::path& path, std::uintmax_t offset);

}  // namespace preheat
