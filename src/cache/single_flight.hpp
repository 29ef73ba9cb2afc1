// One compile for many askers. Whoever claims a build key compiles it, and the rest look for its result meanwhile.
// In the lock folder, KEY is a `FileLock`, and KEY.waived says that waiting has led to nothing: the request fails, or
// its result cannot be stored. Everyone then goes ahead at once.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "cache/store/remote.hpp"
#include "util/file_lock.hpp"

namespace preheat {

class Claims {
 public:
  class Claim {
   public:
    Claim(Claims& claims, std::string key) : claims_(claims), key_(std::move(key)) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// Extends it to all who share the server. False if one of them has it.
    bool take_lease(std::string& trouble);
    void heartbeat() const;
    void waive() const;

   private:
    friend class Claims;
    Claims& claims_;
    std::string key_;
    bool exclusive_ = false;
    bool leased_ = false;
    std::optional<FileLock> lock_;
  };

  /// `folder` may be empty, and `remote` null.
  Claims(fs::path folder, Remote* remote) : folder_(std::move(folder)), remote_(remote) {}

  /// Null if a live thread or process has it.
  std::unique_ptr<Claim> try_claim(const std::string& key);

 private:
  [[nodiscard]] bool is_waived(const std::string& key);

  fs::path folder_;
  Remote* remote_;
  std::mutex mutex_;
  std::set<std::string> held_;
  std::map<std::string, Clock::time_point> waived_;
};

}  // namespace preheat
