// The local cache: a directory that any number of processes, users and machines may share.
//
//   AB/KEY    the value of a key that starts with AB; its mtime is the time of its last use
//   size      the approximate total size of those files
//   locks/    lock files; see cache/single_flight.hpp
#pragma once

#include <cstdint>
#include <functional>

#include "cache/store/store.hpp"
#include "util/eviction.hpp"
#include "util/file.hpp"

namespace preheat {

/// Stores each value in a file, and keeps the directory under a size limit by evicting the least recently used.
///
/// Readers take no lock: a file appears by a rename, and can still be read after it has been evicted. Listing the
/// directory at every write would be too slow, so writers keep a running total in the file `size`. That is only an
/// estimate. A writer lists the directory when the total passes the limit or is unreadable, and now and then at random
/// to correct drift.
class DiskStore : public Store {
 public:
  using ListOtherOccupants = std::function<std::vector<EvictionCandidate>()>;

  /// `list_others` lists the other things, such as PCH files, that count toward `cap` and are evicted with the entries.
  DiskStore(fs::path folder, std::uint64_t cap, ListOtherOccupants list_others)
      : folder_(std::move(folder)), cap_(cap), list_others_(std::move(list_others)) {}

  std::optional<std::string> get(const std::string& key) override;
  void put(const std::string& key, std::string_view bytes) override;
  void remove(const std::string& key) const;
  /// Marks an entry as recently used, which delays its eviction. `get` does not do that.
  void mark_used(const std::string& key) const { touch(path_of(key)); }

  struct Item {
    std::string key;
    double age = 0;
    std::uint64_t size = 0;
  };
  /// Lists the entries. It also removes the temporary files and locks that killed processes left an hour or more ago.
  [[nodiscard]] std::vector<Item> list() const;
  /// Evicts entries and other candidates until all fit in `size` bytes, in the order of `evict_oldest`.
  void shrink_to(std::uint64_t size) const;

  [[nodiscard]] const fs::path& folder() const { return folder_; }

 private:
  [[nodiscard]] fs::path path_of(const std::string& key) const { return folder_ / key.substr(0, 2) / key; }
  /// Adds `change` to the running total and returns the result. Returns nothing if the total is missing or damaged.
  [[nodiscard]] std::optional<std::uint64_t> update_size_file(std::int64_t change) const;
  /// Lists the directory and rewrites the running total. If all candidates exceed `threshold`, it first evicts down to
  /// `size`.
  void recount_and_evict(std::uint64_t threshold, std::uint64_t size) const;

  fs::path folder_;
  std::uint64_t cap_;
  ListOtherOccupants list_others_;
};

}  // namespace preheat
