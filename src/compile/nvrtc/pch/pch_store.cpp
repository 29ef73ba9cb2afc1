#include "compile/nvrtc/pch/pch_store.hpp"

#include <unistd.h>

#include <bit>

#include "compile/nvrtc/pch/self_test.hpp"
#include "util/fail.hpp"
#include "util/private_files.hpp"
#include "util/serial.hpp"

namespace preheat {
namespace {

/// A failure may have been the machine's and not the compiler's, so it is believed for a day only.
std::optional<SelfTestResult> load_proof(const fs::path& path) {
  auto proof = deserialise<SelfTestResult>(read_sealed(path).value_or(""));
  struct stat status{};
  const bool recent = ::stat(path.c_str(), &status) == 0 && seconds_since(status.st_mtim) < 24 * 3600;
  return proof && (recent || (proof->pch && proof->names)) ? proof : std::nullopt;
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
  if (mode_ == PchMode::automatic && (lasting_root_.empty() || !is_folder(lasting_root_))) choose_lasting_root();
  const auto grown = heap_sizes_.find(domain);
  PchLocation location{
      mode_,
      pool_.group({mode_, grown != heap_sizes_.end() ? grown->second : config_.pch_heap_size, environment}),
      {},
      {}};
  location.root = mode_ == PchMode::automatic ? lasting_root_ : location.group->private_dir();
  if (location.root.empty()) location.no_pch_reason = "no directory can be written";
  return location;
}

void PchStore::choose_lasting_root() {
  const fs::path spare = temporary_directory() / fmt::format("preheat-{}", ::geteuid());
  std::string trouble = "there is no cache directory, since HOME is not set";
  try {
    if (!config_.cache_dir.empty()) {
      require_private_directory(config_.cache_dir / "pch");
      trouble.clear();
    }
  } catch (const Error& error) {
    trouble = error.message();
  }
  lasting_root_ = trouble.empty() ? config_.cache_dir / "pch" : spare / "pch";
  if (!trouble.empty()) {
    try {
      require_private_directory(spare);
      require_private_directory(lasting_root_);
    } catch (const Error& error) {
      drop_to_process(trouble + "; " + error.message());
      return;
    }
    warnings_.once("directory", fmt::format("{}; precompiled headers go to {} (PREHEAT_CACHE_DIR chooses the place)",
                                            trouble, lasting_root_.native()));
  }
  const auto proof = load_proof(proof_path(lasting_root_));
  if (heeds_failure_ && proof && !proof->pch) drop_to_process("the self-test failed: " + proof->detail);
}

bool PchStore::grow_heap(const std::string& domain, std::uint64_t bytes) {
  // In powers of two, so that few groups serve all domains.
  const std::uint64_t size = round_heap_size(std::bit_ceil(bytes + (bytes / 4)));
  if (size > limits::pch_heap_bytes) return false;
  const std::scoped_lock lock(mutex_);
  heap_sizes_[domain] = std::max(heap_sizes_[domain], size);
  return true;
}

void PchStore::drop_to_process(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  mode_ = PchMode::process;
  warnings_.once("directory", "precompiled headers will not outlive this process: " + why);
}

void PchStore::note_write_failure(const PchLocation& location) {
  const std::scoped_lock lock(mutex_);
  write_again_at_ = Clock::now() + std::chrono::minutes(1);
  warnings_.once("directory",
                 fmt::format("cannot write precompiled headers to {}; is the disk full?", location.root.native()));
}

bool PchStore::may_write() {
  const std::scoped_lock lock(mutex_);
  return Clock::now() >= write_again_at_;
}

fs::path PchStore::proof_path(const fs::path& root) const {
  return root / fmt::format("{}-{}.proof", toolchain_.build_id, worker_version());
}

void PchStore::forget_failure() {
  const std::scoped_lock lock(mutex_);
  heeds_failure_ = false;
}

SelfTestResult PchStore::repeat_self_test(const PchLocation& location) {
  SelfTestResult proof = run_self_test(pool_, location.mode, location.root, closing_);
  write_sealed(proof_path(location.root), serialise(proof));
  return proof;
}

std::optional<SelfTestResult> PchStore::known_self_test(const PchLocation& location) {
  const std::scoped_lock lock(mutex_);
  const std::shared_future<SelfTestResult>& proof = proofs_[location.mode];
  try {
    if (proof.valid() && proof.wait_for(Seconds(0)) == std::future_status::ready) return proof.get();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it could not be run here, and may have been elsewhere
  }
  return load_proof(proof_path(location.root));
}

std::shared_future<SelfTestResult> PchStore::start_self_test(const PchLocation& location) {
  const std::scoped_lock lock(mutex_);
  std::shared_future<SelfTestResult>& proof = proofs_[location.mode];
  try {
    if (proof.valid() && proof.wait_for(Seconds(0)) == std::future_status::ready) proof.get();
  } catch (const Error&) {
    proof = {};  // It could not be run; this time it may.
  }
  if (!proof.valid()) {
    proof = std::async(std::launch::async, [this, place = PchLocation{location.mode, nullptr, location.root, {}}] {
      const auto known = load_proof(proof_path(place.root));
      return known ? *known : repeat_self_test(place);
    });
  }
  return proof;
}

}  // namespace preheat
