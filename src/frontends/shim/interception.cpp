#include "frontends/shim/interception.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "compile/nvcc/steps/process.hpp"
#include "frontends/shim/journal.hpp"
#include "frontends/shim/service.hpp"
#include "util/config.hpp"
#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/library.hpp"
#include "util/own_files.hpp"
#include "util/private_files.hpp"
#include "util/strings.hpp"
#include "util/subprocess.hpp"

namespace preheat::shim {
namespace {

/// A compile adds some 40 bytes, so this allows for tens of millions.
constexpr std::uint64_t max_journal_bytes = 1 << 30;

/// Returns whether the file `program` has NVRTC linked in statically. It searches for a string that NVRTC holds and its
/// clients do not. That string is put together at run time, or preheat's own programs would hold it too.
bool has_static_nvrtc(const std::string& program) {
  const std::string mark = fmt::format("__nv_nvrtc_{}_header.h", "builtin");
  constexpr std::size_t piece = 4 << 20;
  const Fd fd(::open(program.c_str(), O_RDONLY | O_CLOEXEC));
  for (std::uint64_t offset = 0;; offset += piece) {
    const std::string bytes = read_part(fd, offset, piece + mark.size());
    if (::memmem(bytes.data(), bytes.size(), mark.data(), mark.size()) != nullptr) return true;
    if (bytes.size() <= piece) return false;
  }
}

std::string describe_tally(std::string_view label, const Summary::Tally& tally,
                           const std::map<std::string, std::uint64_t>& parts = {}, std::string_view lead = {}) {
  std::vector<std::string> words;
  words.reserve(parts.size());
  for (const auto& [name, count] : parts) words.push_back(fmt::format("{} {}", name, count));
  const std::string details = words.empty() ? "" : fmt::format("  ({}{})", lead, join(words, ", "));
  return fmt::format("  {:<15}{:>6} {:>9.2f} s{}\n", label, tally.count, tally.ms / 1000, details);
}

}  // namespace

std::string Summary::describe() const {
  std::string text = fmt::format("preheat: {} call{} to compile, {:.2f} s in all\n", calls.count,
                                 calls.count == 1 ? "" : "s", calls.ms / 1000);
  for (const std::string& library : libraries) text += fmt::format("  with {}\n", library);
  text += describe_tally("compiled", compiled, pch, "PCH: ") + describe_tally("hits", hits, origins);
  if (refused.count != 0) text += describe_tally("not in a pack", refused);
  text += describe_tally("passed through", passed);
  for (const auto& [reason, count] : reasons) text += fmt::format("    {} since {}\n", count, reason);
  if (nvcc.calls.count == 0) return text;
  text += fmt::format("preheat: {} command{} of nvcc\n", nvcc.calls.count, nvcc.calls.count == 1 ? "" : "s");
  text += describe_tally("compiled", nvcc.compiled, nvcc.pch, "snapshots: ") +
          describe_tally("hits", nvcc.hits, nvcc.origins);
  text += fmt::format("  {:<15}{:>6}\n", "passed through", nvcc.passed.count);
  for (const auto& [reason, count] : nvcc.reasons) text += fmt::format("    {} since {}\n", count, reason);
  return text;
}

Interception::Interception()
    : hook_(find_own_file(fs::path("lib/preheat") / hook_file, fs::path("shim") / hook_file)), owner_pid_(::getpid()) {
  std::error_code ignored;
  hook_ = fs::canonical(hook_, ignored);
  if (hook_.empty()) {
    hook_error_ =
        fmt::format("found no {} for the preheat in {}; install it again", hook_file, own_directory().native());
  } else if (hook_.native().find_first_of(":;$") != nowhere) {
    hook_error_ =
        fmt::format("the loader cannot preload {}; install preheat on a path with no ':', ';' or '$'", hook_.native());
  }
  for (const fs::path& folder : {temporary_directory(), fs::path("/dev/shm")}) {
    const fs::path path = fs::absolute(folder, ignored) / fmt::format("preheat-{}.journal", random_name());
    if (journal_.empty() && Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) journal_ = path;
  }
}

Interception::~Interception() {
  if (::getpid() == owner_pid_) ::unlink(journal_.c_str());
}

std::map<std::string, std::string> Interception::variables() const {
  std::map<std::string, std::string> variables = absolute_path_settings();
  const auto prepend = [&](const char* name, const std::string& item, char separator) {
    const std::string others = environment_variable(name);
    if (!contains(others, item)) variables[name] = others.empty() ? item : item + separator + others;
  };
  if (has_journal()) prepend(journals_variable, journal_, '\n');
  if (!hook_error_.empty()) return variables;

  // The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH. So a hook whose path has a space is preloaded by
  // name. The shims lie in a subfolder, or that LD_LIBRARY_PATH would make the program load one in NVRTC's place.
  const bool has_space = contains(hook_.native(), " ");
  if (has_space) prepend("LD_LIBRARY_PATH", hook_.parent_path(), ':');
  prepend("LD_PRELOAD", has_space ? hook_file : hook_.c_str(), ':');
  if (const fs::path drop_in = find_nvcc_drop_in(); !drop_in.empty()) variables[drop_in_variable] = drop_in;
  // A program built with ASan would refuse to start behind any preloaded library.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0", ':');
  return variables;
}

void Interception::set_variables() const {
  for (const auto& [name, value] : variables()) ::setenv(name.c_str(), value.c_str(), 1);
}

std::vector<std::string> Interception::intercept_this_process() const {
  if (!hook_error_.empty()) fail(ErrorKind::toolchain, "{}", hook_error_);
  set_variables();
  const auto open = [](const fs::path& path) {
    void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail(ErrorKind::toolchain, "the shim could not be loaded: {}", ::dlerror());
    return library;
  };
  decltype(&preheat_hook_install) install = nullptr;
  decltype(&preheat_shim_list_unredirected) list_unredirected = nullptr;
  if (!find_symbol(open(hook_.parent_path() / service_file), "preheat_shim_list_unredirected", list_unredirected) ||
      !find_symbol(open(hook_), "preheat_hook_install", install)) {
    fail(ErrorKind::toolchain, "the shim in {} belongs to another release of preheat; install preheat again",
         hook_.parent_path().native());
  }
  install();
  std::vector<std::string> unredirected;
  list_unredirected(
      [](void* list, const char* path) { static_cast<std::vector<std::string>*>(list)->emplace_back(path); },
      &unredirected);
  return unredirected;
}

Summary Interception::summary() const {
  Summary summary;
  std::map<JournalEvent, std::set<std::string>> texts_by_event;
  const std::string journal = is_file(journal_) ? read_file(journal_, max_journal_bytes) : "";
  for (const std::string_view line : split(journal, '\n')) {
    const std::size_t gap = line.find(' ', 2);
    if (gap == nowhere) continue;
    const std::string text(line.substr(gap + 1));
    const auto add = [&](Summary::Tally& part, bool is_nvcc = false) {
      for (Summary::Tally* tally : {&part, is_nvcc ? &summary.nvcc.calls : &summary.calls}) {
        ++tally->count;
        tally->ms += static_cast<double>(parse_unsigned(line.substr(2, gap - 2)).value_or(0)) / 1000;
      }
    };
    switch (const auto event = static_cast<JournalEvent>(line[0])) {
      case JournalEvent::compiled:
        add(summary.compiled);
        if (!text.empty()) ++summary.pch[text];  // Unknown for a compile that was cancelled.
        break;
      case JournalEvent::hit:
        add(summary.hits);
        ++summary.origins[text];
        break;
      case JournalEvent::passed_through:
        add(summary.passed);
        ++summary.reasons[text];
        break;
      case JournalEvent::pack_miss:
        add(summary.refused);
        break;
      case JournalEvent::nvcc_compiled:
        add(summary.nvcc.compiled, true);
        ++summary.nvcc.pch[text];
        break;
      case JournalEvent::nvcc_hit:
        add(summary.nvcc.hits, true);
        ++summary.nvcc.origins[text];
        break;
      case JournalEvent::nvcc_passed_through:
        add(summary.nvcc.passed, true);
        ++summary.nvcc.reasons[text];
        break;
      default:
        texts_by_event[event].insert(text);
    }
  }
  summary.libraries.assign(texts_by_event[JournalEvent::intercepted].begin(),
                           texts_by_event[JournalEvent::intercepted].end());
  if (!hook_error_.empty()) summary.warnings.push_back("NVRTC was not served: " + hook_error_);
  for (const std::string& why : texts_by_event[JournalEvent::not_intercepted])
    summary.warnings.push_back("a client could not be intercepted: " + why);
  for (const std::string& program : texts_by_event[JournalEvent::large_program]) {
    if (has_static_nvrtc(program))
      summary.warnings.push_back(
          fmt::format("a client could not be intercepted: {} has NVRTC linked into it", program));
  }
  return summary;
}

}  // namespace preheat::shim
