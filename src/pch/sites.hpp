#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/warnings.hpp"
#include "pch/entry.hpp"
#include "worker/pool.hpp"

namespace preheat {

/// Where PCH files lie, and the workers that can use them.
struct Site {
  PchMode mode = PchMode::off;
  std::shared_ptr<Family> family;
  fs::path root;  ///< Empty if there can be no PCH; `obstacle` then says why.
  std::string obstacle;
};

/// Decides between the lasting site and a private one, and keeps what this process has learned about either.
class Sites {
 public:
  Sites(const Config& config, const Toolchain& toolchain, Pool& pool, Warnings& warnings);
  Sites(const Sites&) = delete;
  Sites& operator=(const Sites&) = delete;
  /// Stops a self-test that nobody has waited for.
  ~Sites() { closing_ = true; }

  /// The workers for a compile that has no use for a PCH. Touches no directory.
  std::shared_ptr<Family> plain_family(const std::vector<std::string>& environment);
  Site site_for(const std::string& domain, const std::vector<std::string>& environment);

  /// From now on the domain gets workers whose heap holds `bytes`. False if that passes the limit.
  bool grow_heap(const std::string& domain, std::uint64_t bytes);
  /// Gives up on keeping PCH files across processes.
  void drop_to_process(const std::string& why);
  /// Gives the disk a rest, after a PCH could not be written.
  void note_write_failure(const Site& site);
  [[nodiscard]] bool may_write();

  /// The site's self-test: remembered, or started now in the background.
  std::shared_future<Proof> prove(const Site& site);
  /// Its verdict if that can be had at once. It starts nothing.
  std::optional<Proof> known_proof(const Site& site);
  /// Runs it afresh, and remembers that.
  Proof prove_again(const Site& site);
  /// Makes the choice of site ignore a self-test that failed in another process.
  void forget_failure();

 private:
  void choose_lasting_root();
  [[nodiscard]] fs::path proof_path(const fs::path& root) const;

  const Config& config_;
  const Toolchain& toolchain_;
  Pool& pool_;
  Warnings& warnings_;

  std::recursive_mutex mutex_;
  PchMode mode_;
  bool heeds_failure_ = true;
  fs::path lasting_root_;
  std::map<std::string, std::uint64_t> heap_sizes_;
  Clock::time_point write_again_at_;
  std::atomic<bool> closing_{false};
  std::map<PchMode, std::shared_future<Proof>> proofs_;
};

}  // namespace preheat
