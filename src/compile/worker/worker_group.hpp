// The library's handle on one parent worker. protocol.hpp describes the processes and their messages.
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

/// The settings that are fixed when a parent worker starts. Tasks that differ in any of them need different groups.
struct WorkerGroupKind {
  PchMode pch = PchMode::off;
  std::uint64_t heap_size = 0;
  std::vector<std::string> environment{};  ///< The variables that NVRTC reads; see `compiler_environment`.
  Role role = Role::compiler;

  friend bool operator==(const WorkerGroupKind&, const WorkerGroupKind&) = default;
};

/// A parent worker and the workers forked from it. They all inherit one loaded copy of NVRTC and the address of its PCH
/// heap, so a PCH that one of them makes is valid in the others even when the heap is not pinned. Destroying the group
/// ends all of its processes.
class WorkerGroup {
 public:
  /// Starts the parent worker, and returns without waiting for it to load NVRTC or nvJitLink.
  WorkerGroup(const Config& config, const Toolchain& toolchain, WorkerGroupKind kind);
  WorkerGroup(const WorkerGroup&) = delete;
  WorkerGroup& operator=(const WorkerGroup&) = delete;
  ~WorkerGroup();

  /// Waits until the parent worker has loaded its library, and throws if it could not.
  const WorkerInfo& info(const WaitOptions& wait_options);
  /// Has the parent fork a worker, and returns the channel to it. Closing the channel kills that worker.
  Channel fork_worker();
  /// Returns false once the parent worker has died or has failed to load its library.
  [[nodiscard]] bool alive();
  /// Returns whether `info` would answer without waiting.
  [[nodiscard]] bool is_ready() const { return ready_; }

  [[nodiscard]] const WorkerGroupKind& kind() const { return kind_; }
  /// Returns a temporary directory that is removed with the group. Only groups in `PchMode::process` and groups that
  /// run tools have one. The path is empty for the others, and if no directory could be made.
  [[nodiscard]] const fs::path& private_dir() const { return private_dir_; }

  /// Makes an empty directory inside `private_dir()` for one run of a tool. Throws if it cannot.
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
