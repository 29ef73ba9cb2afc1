// A domain is a folder for all requests that agree in compiler, target, options and preamble, movable macros aside.
// A variant is such a preamble with the movable macros that its headers read.
//
//   VARIANT-ID.entry    an `PchEntry`; several where the headers have differed. Its mtime is its last use.
//   VARIANT-ID.pch      the PCH
//   VARIANT-ID.names    its `NameTable`
//   VARIANT-ID.unused   the entry is speculative: it was made at first sight, and no other request has used it
//   VARIANT-ID.tmp      a PCH being written
//   VARIANT-ID.strike   a PCH of this variant failed where a plain compile did not
//   VARIANT[-STATE].seen  a request has met this variant once, with its headers in that state if they had changed
//   VARIANT.lock        its PCH is being made
//   NAME.read           the headers read this macro
//
// Any of these may vanish or be damaged at any time; that costs only time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/single_flight.hpp"
#include "compile/nvrtc/pch/entry.hpp"
#include "compile/nvrtc/pch/preamble.hpp"
#include "compile/worker/name_table.hpp"
#include "util/eviction.hpp"

namespace preheat {

/// Answers from the folder's listing as it was when this object was made.
class PchDomain {
 public:
  explicit PchDomain(fs::path folder);

  [[nodiscard]] Names read_macros() const;
  void note_read(const std::string& macro) const;
  void forget_read_macros() const;

  /// A sighting is a "VARIANT" or "VARIANT-STATE".
  [[nodiscard]] bool seen(const std::string& sighting) const;
  /// How many sightings of the last hour have not come again.
  [[nodiscard]] int recent_sightings() const;
  enum class Mark : std::uint8_t { made, found, unwritable };
  /// Of those that do so at once, one is told that it made the mark.
  Mark mark_seen(const std::string& sighting) const;  // NOLINT(modernize-use-nodiscard): wanted for its effect

  [[nodiscard]] int recent_strikes(const std::string& variant) const;
  void add_strike(const std::string& variant) const;

  /// The "VARIANT-ID" of each entry, the most recently used first.
  [[nodiscard]] std::vector<std::string> entries(const std::string& variant) const;
  /// Whether the entry is there now.
  [[nodiscard]] bool holds(const std::string& id) const { return is_file(folder_ / (id + ".entry")); }
  [[nodiscard]] std::optional<PchEntry> load(const std::string& id) const;
  [[nodiscard]] std::optional<NameTable> load_names(const std::string& id) const;
  /// Notes a use by a request other than the maker, after which the entry is not speculative.
  void mark_reused(const std::string& id) const;
  void remove(const std::string& id) const;

  /// Describes the making of a variant's PCH as work for `SingleFlight`, and creates the folder for its lock.
  [[nodiscard]] SingleFlight::Work creation_of(const std::string& variant, Seconds patience) const;
  /// Removes the half-written PCH files of leaders that died. Only the leader may call it.
  void remove_unfinished(const std::string& variant) const;
  /// Where to write a new PCH.
  [[nodiscard]] fs::path temporary_path(const std::string& variant) const;
  /// Stores an entry, with the PCH at `entry.file.path` if it is ready. Returns its ID, or throws.
  [[nodiscard]] std::string publish(const std::string& variant, const PchEntry& entry, const std::string& names,
                                    bool speculative) const;

 private:
  /// The listed names that start with `prefix` and end with `suffix`, without the latter.
  [[nodiscard]] std::vector<std::string> stems(std::string_view prefix, std::string_view suffix) const;
  [[nodiscard]] int count_recent(std::string_view prefix, const std::string& suffix) const;
  void forget_sightings(const std::string& variant) const;
  Mark mark(const std::string& name) const;  // NOLINT(modernize-use-nodiscard)

  fs::path folder_;
  std::vector<std::string> listing_;
};

/// The entries of all domains under `root`. It removes old litter on its way.
std::vector<Occupant> pch_occupants(const fs::path& root);
/// Removes entries of all domains under `root` until they fit in `cap`, and the speculative ones in their share of it.
/// Those go first, and otherwise the least recently used; the latest stays.
void evict(const fs::path& root, std::uint64_t cap);

}  // namespace preheat
