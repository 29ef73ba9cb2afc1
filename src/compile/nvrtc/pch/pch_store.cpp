#include "compile/nvrtc/pch/pch_store.hpp"

#include <unistd.h>

#include <bit>

#include "compile/nvrtc/pch/self_test.hpp"
#include "util/fail.hpp"
#include "util/private_files.hpp"
#include "util/serial.hpp"

namespace preheat {
namespace {

/// Returns the stored result of the self-test, if there is one. A pass holds for good. A failure may have been the
/// machine's fault and not the compiler's, so it is believed for a day only.
std::optional<SelfTestResult> load_self_test_result(const fs::path& path) {
  auto self_test = deserialise<SelfTestResult>(read_checksummed(path).value_or(""));
  struct stat status{};
  const bool recent = ::stat(path.c_str(), &status) == 0 && seconds_since(status.st_mtim) < 24 * 3600;
  return self_test && (recent || (self_test->pch_works && self_test->names_complete)) ? self_test : std::nullopt;
}

}  // namespace

PchStore::PchStore(const Config& config, const Toolchain& toolchain, WorkerPool& pool, Warnings& warnings)
    : config_(config), toolchain_(toolchain), pool_(pool), warnings_(warnings), mode_(config.pch) {}

std::shared_ptr<WorkerGroup> PchStore::plain_workers(const std::vector<std::string>& environment) {
  const std::scoped_lock lock(mutex_);
  return pool_.group({mode_, config_.pch_heap_size, environment});
}

PchLocation PchStore::location_for(const std::string& domain, const std::vector<std::string>& environment) {
  const std::scoped_lock lock(mutex_);
  // The folder is chosen at the first use, and again if the user has deleted the cache since.
  if (mode_ == PchMode::automatic && (persistent_root_.empty() || !is_folder(persistent_root_)))
    choose_persistent_root();
  const auto grown = heap_sizes_.find(domain);
  PchLocation location{
      mode_,
      pool_.group({mode_, grown != heap_sizes_.end() ? grown->second : config_.pch_heap_size, environment}),
      {},
      {}};
  location.root = mode_ == PchMode::automatic ? persistent_root_ : location.group->private_dir();
  if (location.root.empty()) location.no_pch_reason = "no directory can be written";
  return location;
}

void PchStore::choose_persistent_root() {
  const fs::path temporary_root = temporary_directory() / fmt::format("preheat-{}", ::geteuid());
  std::string problem = "there is no cache directory, since HOME is not set";
  try {
    if (!config_.cache_dir.empty()) {
      require_private_directory(config_.cache_dir / "pch");
      problem.clear();
    }
  } catch (const Error& error) {
    problem = error.message();
  }
  persistent_root_ = problem.empty() ? config_.cache_dir / "pch" : temporary_root / "pch";
  if (!problem.empty()) {
    try {
      require_private_directory(temporary_root);
      require_private_directory(persistent_root_);
    } catch (const Error& error) {
      switch_to_process_mode(problem + "; " + error.message());
      return;
    }
    warnings_.once("directory", fmt::format("{}; precompiled headers go to {} (PREHEAT_CACHE_DIR chooses the place)",
                                            problem, persistent_root_.native()));
  }
  const auto self_test = load_self_test_result(self_test_path(persistent_root_));
  if (trusts_stored_failure_ && self_test && !self_test->pch_works)
    switch_to_process_mode("the self-test failed: " + self_test->detail);
}

bool PchStore::grow_heap(const std::string& domain, std::uint64_t bytes) {
  // Each heap size needs a worker group of its own. Rounding up to a power of two lets a few groups serve all domains.
  const std::uint64_t size = round_heap_size(std::bit_ceil(bytes + (bytes / 4)));
  if (size > limits::pch_heap_bytes) return false;
  const std::scoped_lock lock(mutex_);
  heap_sizes_[domain] = std::max(heap_sizes_[domain], size);
  return true;
}

void PchStore::switch_to_process_mode(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  mode_ = PchMode::process;
  warnings_.once("directory", "precompiled headers will not outlive this process: " + why);
}

void PchStore::note_write_failure(const PchLocation& location) {
  const std::scoped_lock lock(mutex_);
  write_again_at_ = Clock::now() + std::chrono::minutes(1);
  warnings_.once("directory", fmt::format("cannot write precompiled headers to {}; is the disk full? "
                                          "Compiles go on without new ones, and writing is tried again in a minute",
                                          location.root.native()));
}

bool PchStore::may_write() {
  const std::scoped_lock lock(mutex_);
  return Clock::now() >= write_again_at_;
}

fs::path PchStore::self_test_path(const fs::path& root) const {
  return root / fmt::format("{}-{}.proof", toolchain_.build_id, worker_version());
}

void PchStore::ignore_stored_self_test_failure() {
  const std::scoped_lock lock(mutex_);
  trusts_stored_failure_ = false;
}

SelfTestResult PchStore::rerun_self_test(const PchLocation& location) {
  SelfTestResult self_test = run_self_test(pool_, location.mode, location.root, closing_);
  write_checksummed(self_test_path(location.root), serialise(self_test));
  return self_test;
}

std::optional<SelfTestResult> PchStore::known_self_test(const PchLocation& location) {
  const std::scoped_lock lock(mutex_);
  const std::shared_future<SelfTestResult>& self_test = self_tests_[location.mode];
  try {
    if (self_test.valid() && self_test.wait_for(Seconds(0)) == std::future_status::ready) return self_test.get();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it could not be run here, and may have been elsewhere
  }
  return load_self_test_result(self_test_path(location.root));
}

std::shared_future<SelfTestResult> PchStore::start_self_test(const PchLocation& location) {
  const std::scoped_lock lock(mutex_);
  std::shared_future<SelfTestResult>& self_test = self_tests_[location.mode];
  try {
    if (self_test.valid() && self_test.wait_for(Seconds(0)) == std::future_status::ready) self_test.get();
  } catch (const Error&) {
    self_test = {};  // The last run threw and gave no result, so try again.
  }
  if (!self_test.valid()) {
    self_test = std::async(std::launch::async, [this, place = PchLocation{location.mode, nullptr, location.root, {}}] {
      const auto known = load_self_test_result(self_test_path(place.root));
      return known ? *known : rerun_self_test(place);
    });
  }
  return self_test;
}

}  // namespace preheat
