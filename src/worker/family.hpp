#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/config.hpp"
#include "base/subprocess.hpp"
#include "toolchain/toolchain.hpp"
#include "worker/protocol.hpp"
#include "worker/vigil.hpp"

namespace preheat {

/// What workers cannot change once NVRTC is loaded.
struct FamilyKind {
  PchMode pch = PchMode::off;
  std::uint64_t heap_size = 0;
  std::vector<std::string> environment{};
  Role role = Role::compiler;

  friend bool operator==(const FamilyKind&, const FamilyKind&) = default;
};

/// A parent worker and the workers forked from it: in NVIDIA's terms, one instance of the library.
class Family {
 public:
  /// Returns while NVRTC is still loading.
  Family(const Config& config, const Toolchain& toolchain, FamilyKind kind);
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  ~Family();

  /// Waits until NVRTC is loaded; throws if it cannot be.
  const Hello& hello(const Vigil& vigil);
  /// The channel to a new worker. Closing it kills that worker.
  Channel fork_worker();
  [[nodiscard]] bool alive();
  [[nodiscard]] bool greeted() const { return greeted_; }

  [[nodiscard]] const FamilyKind& kind() const { return kind_; }
  /// In `PchMode::process` and for tools, a folder that goes when the family does; empty if none could be made.
  [[nodiscard]] const fs::path& private_dir() const { return private_dir_; }

  /// A new, empty folder within that one, for a family that runs tools.
  [[nodiscard]] fs::path new_scratch_folder() const;

 private:
  FamilyKind kind_;
  fs::path program_;
  fs::path private_dir_;
  std::unique_ptr<Subprocess> parent_;
  std::mutex hello_mutex_;
  std::optional<Hello> hello_;
  std::atomic<bool> greeted_{false};
  std::atomic<bool> broken_{false};
};

}  // namespace preheat
