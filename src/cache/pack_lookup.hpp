#pragma once

#include <mutex>

#include "compile/engine/order.hpp"
#include "util/warnings.hpp"

namespace preheat {

/// Serves requests from the packs in force. It needs no toolchain and writes nothing.
class PackLookup {
 public:
  struct Found {
    std::shared_ptr<const PackFile> pack;
    PackFile::Images images;
    std::size_t index = 0;
    Artifact::Contents contents;
  };

  PackLookup(const Config& config, Warnings& warnings) : config_(config), warnings_(warnings) {}

  /// In `PackMode::required`, a miss and damage are errors.
  std::optional<Found> find(Order& order);
  /// A miss is no error in any mode, since the variants may be there to be timed.
  std::optional<TuningRecord> find_tuning(const std::string& key);
  /// In words, why no pack in force has the request; empty if none is in force.
  std::string explain_miss(const Order& order);

 private:
  using Scopes = std::vector<Scope>;
  using Packs = std::vector<std::shared_ptr<const PackFile>>;

  [[nodiscard]] bool is_required(const Scopes& scopes) const;
  Packs in_force(const Scopes& scopes);
  std::optional<Found> find_in(const Packs& packs, const Request& request, const Order& order);
  void report(const Scopes& scopes, const Error& error);
  /// 0 if there is no linker.
  int linker_version();

  const Config& config_;
  Warnings& warnings_;
  std::mutex mutex_;
  std::map<fs::path, std::shared_ptr<const PackFile>> opened_;
  std::optional<int> linker_version_;
};

}  // namespace preheat
