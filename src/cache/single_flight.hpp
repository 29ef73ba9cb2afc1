// Single flight: of all who want the same thing at once, one does the work and the rest wait for its result.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "cache/store/remote.hpp"
#include "util/file_lock.hpp"

namespace preheat {

/// Elects one leader for each piece of work, such as a compile or the making of a PCH. The election has three rounds:
/// among this process's threads by a set in memory, among a machine's processes by a lock file, and among a fleet's
/// machines by a lease on the shared cache's server.
///
/// A mutex or a blocking `flock` would be the obvious tool, but then a stopped or hung leader would hold everyone up,
/// and each waiter would tie up a thread. So nothing here blocks. A follower is told to come back later; it then looks
/// for the result, and stands for election again. It goes ahead by itself once its patience has run out, and it takes
/// over from a leader that has died or stopped sending heartbeats. The election therefore only saves duplicate work:
/// two may do the same work at once, and no result may depend on there being just one.
///
/// In a lock folder, KEY is a `FileLock`. KEY.waived says that waiting has led to nothing, because the work fails or
/// its result cannot be stored. For a minute everyone then leads at once, and not one after the other.
class SingleFlight {
 public:
  /// Names one piece of work. All who give the same key and folder take part in one election.
  struct Work {
    std::string key;
    fs::path lock_folder;  ///< It exists already. If this is empty, other processes on the machine take no part.
    Seconds patience;      ///< How long to wait for others in all.
  };

  /// When an asker first had to wait. It keeps this from one ticket to the next, so that its patience can run out.
  using WaitingSince = std::optional<Clock::time_point>;

  /// One asker's place in one election. A leader leads until its ticket is released or destroyed.
  class Ticket {
   public:
    /// Stands for election among the threads and processes of this machine.
    Ticket(SingleFlight& flight, Work work, WaitingSince& waiting_since);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { release(); }

    /// Has the machine's leader stand for election in the fleet. Returns why the server could not be asked, in which
    /// case the ticket still leads, or else an empty text.
    [[nodiscard]] std::string take_lease();

    [[nodiscard]] bool leads() const { return leads_machine_ && !lease_refused_; }
    /// Tells whether to come back later, which holds for a follower that has patience left. The first time, it starts
    /// the clock.
    [[nodiscard]] bool must_wait();

    /// Shows the other processes that the leader is alive. Call it several times a second during the work.
    void heartbeat() const;
    /// Tells the others that this work will leave nothing for them. It does so only if this asker has waited itself,
    /// which means that two leaders in a row have had that outcome.
    void waive() const;
    void release();

   private:
    [[nodiscard]] std::string lock_path() const { return work_.lock_folder / work_.key; }
    [[nodiscard]] bool is_waived() const;

    SingleFlight& flight_;
    const Work work_;
    WaitingSince& waiting_since_;
    bool leads_process_ = false;
    bool leads_machine_ = false;
    bool has_lease_ = false;
    bool lease_refused_ = false;
    std::optional<FileLock> lock_;
  };

  /// With no `remote`, other machines take no part.
  explicit SingleFlight(Remote* remote = nullptr) : remote_(remote) {}

 private:
  Remote* remote_;
  std::mutex mutex_;
  std::set<std::string> led_;                        ///< The lock paths of the work that some thread leads.
  std::map<std::string, Clock::time_point> waived_;  ///< Stands in for KEY.waived where that cannot be written.
};

}  // namespace preheat
