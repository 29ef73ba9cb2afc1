// A folder that any number of processes, users and machines may share:
//
//   AB/KEY    what is stored under a key that starts with AB; its mtime is its last use
//   size      about how much all those take, so that few writers need to count
//   locks/    see cache/single_flight.hpp
#pragma once

#include <cstdint>
#include <functional>

#include "cache/store/store.hpp"
#include "util/eviction.hpp"
#include "util/file.hpp"

namespace preheat {

class DiskStore : public Store {
 public:
  using Neighbours = std::function<std::vector<Occupant>()>;

  /// `neighbours` lists what else counts toward `cap`, and is evicted along with the entries.
  DiskStore(fs::path folder, std::uint64_t cap, Neighbours neighbours)
      : folder_(std::move(folder)), cap_(cap), neighbours_(std::move(neighbours)) {}

  std::optional<std::string> get(const std::string& key) override;
  void put(const std::string& key, std::string_view bytes) override;
  void remove(const std::string& key) const;
  /// Notes a use, for eviction.
  void mark_used(const std::string& key) const { touch(path_of(key)); }

  struct Item {
    std::string key;
    double age = 0;
    std::uint64_t size = 0;
  };
  /// Also removes what killed writers left an hour ago or more.
  [[nodiscard]] std::vector<Item> list() const;
  /// Removes the least recently used, neighbours too, until all fit in `size`. Speculative neighbours go first.
  void shrink_to(std::uint64_t size) const;

  [[nodiscard]] const fs::path& folder() const { return folder_; }

 private:
  [[nodiscard]] fs::path path_of(const std::string& key) const { return folder_ / key.substr(0, 2) / key; }
  /// Adds to the running total, and returns it; nothing if it is not known.
  [[nodiscard]] std::optional<std::uint64_t> account(std::int64_t change) const;
  void recount(std::uint64_t limit, std::uint64_t size) const;

  fs::path folder_;
  std::uint64_t cap_;
  Neighbours neighbours_;
};

}  // namespace preheat
