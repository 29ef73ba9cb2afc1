#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "compile/worker/protocol.hpp"
#include "compile/worker/wait_options.hpp"
#include "cuda/toolchain/toolchain.hpp"
#include "util/config.hpp"
#include "util/subprocess.hpp"

namespace preheat {

/// What workers cannot change once NVRTC is loaded.
struct WorkerGroupKind {
  PchMode pch = PchMode::off;
  std::uint64_t heap_size = 0;
  std::vector<std::string> environment{};
  Role role = Role::compiler;

  friend bool operator==(const WorkerGroupKind&, const WorkerGroupKind&) = default;
};

/// A parent worker and the workers forked from it: in NVIDIA's terms, one instance of the library.
class WorkerGroup {
 public:
  /// Returns while NVRTC is still loading.
  WorkerGroup(const Config& config, const Toolchain& toolchain, WorkerGroupKind kind);
  WorkerGroup(const WorkerGroup&) = delete;
  WorkerGroup& operator=(const WorkerGroup&) = delete;
  ~WorkerGroup();

  /// Waits until NVRTC is loaded; throws if it cannot be.
  const WorkerInfo& info(const WaitOptions& wait_options);
  /// The channel to a new worker. Closing it kills that worker.
  Channel fork_worker();
  [[nodiscard]] bool alive();
  [[nodiscard]] bool is_ready() const { return ready_; }

  [[nodiscard]] const WorkerGroupKind& kind() const { return kind_; }
  /// In `PchMode::process` and for tools, a folder that goes when the group does; empty if none could be made.
  [[nodiscard]] const fs::path& private_dir() const { return private_dir_; }

  /// A new, empty folder within that one, for a group that runs tools.
  [[nodiscard]] fs::path new_scratch_folder() const;

 private:
  WorkerGroupKind kind_;
  fs::path program_;
  fs::path private_dir_;
  std::unique_ptr<Subprocess> parent_;
  std::mutex info_mutex_;
  std::optional<WorkerInfo> info_;
  std::atomic<bool> ready_{false};
  std::atomic<bool> broken_{false};
};

}  // namespace preheat
