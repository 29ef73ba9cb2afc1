// The result of tuning, and its stored form as a list of fields (util/fields.hpp). Packs contain that form, so labels
// may be added, but none may change its meaning.
//
//   version   1
//   key       nested fields: the device, the problem, and a digest of the variants' names and request keys
//   winner    the index of the fastest variant
//   code      a digest of the winner's code
//   trial     one for each variant: its name, and either its nanoseconds or the reason why it has no time
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <preheat/tuner.hpp>

namespace preheat {

/// Says which variant of a kernel was fastest for one problem on one kind of device.
struct TuningRecord {
  std::string key_fields;
  std::size_t winner = 0;
  std::string code;
  std::vector<Trial> trials;

  /// Returns the digest of `key_fields`, under which the record is stored.
  [[nodiscard]] std::string key() const;
  /// Returns the winner's time.
  [[nodiscard]] double best_ms() const { return trials.at(winner).ms.value_or(0); }
  /// Returns the value of one of the `key_fields`.
  [[nodiscard]] std::string key_field(std::string_view label) const;

  [[nodiscard]] std::string encode() const;
  /// Throws unless `text` is a well-formed record of this version.
  static TuningRecord decode(std::string_view text);
};

}  // namespace preheat
