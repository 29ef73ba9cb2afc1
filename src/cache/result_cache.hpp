#pragma once

#include <memory>
#include <optional>

#include "cache/keys/manifest.hpp"
#include "cache/store/disk_store.hpp"
#include "cache/store/memory_store.hpp"
#include "cache/store/remote.hpp"
#include "compile/engine/order.hpp"

namespace preheat {

/// Results by build key: in memory, on disk and on a server. Nothing here fails a request, and nothing is served before
/// its headers have been checked.
class Cache {
 public:
  Cache(const Config& config, Warnings& warnings);

  /// Gives the order its build key, unless it must pass the caches by.
  void assign_key(Order& order, const Toolchain& toolchain) const;

  std::optional<Answer> find_local(Order& order);
  /// What it finds is kept locally too.
  std::optional<Answer> find_remote(Order& order);
  /// Stores a result that has just been compiled, if it may be reused.
  void publish(Order& order, const Artifact::Contents& contents, Survey survey);
  /// In words, how the request differs from the stored one that is most like it; empty if there is none.
  [[nodiscard]] std::string describe_nearest(const Order& order) const;
  /// Stores locally. A failure is a warning.
  void write(const std::string& key, const std::string& bytes);

  /// What was wrapped and written under a name that is no entry's; nothing if it is missing or damaged.
  std::optional<std::string> read_note(const std::string& name);

  /// Each is null if there is none.
  [[nodiscard]] Remote* remote() const { return remote_.get(); }
  [[nodiscard]] DiskStore* disk() const { return disk_.get(); }

 private:
  std::optional<CacheEntry> load(Store& store, Order& order);
  /// The version of `entry` whose headers hold.
  std::optional<Answer> choose(const CacheEntry& entry, Order& order, Origin origin);
  /// `find_change`, with the help of the stamps that this machine has noted.
  std::string check(const std::string& manifest, const Order& order, Stamps stamps);
  void keep(Order& order, CacheEntry entry);

  const Config& config_;
  Warnings& warnings_;
  MemoryStore memory_;
  std::unique_ptr<DiskStore> disk_;
  std::unique_ptr<Remote> remote_;
};

/// The results' folder under a cache directory. It shares `cap` with the PCH files there.
std::unique_ptr<DiskStore> open_disk_store(const fs::path& cache_dir, std::uint64_t cap);

}  // namespace preheat
