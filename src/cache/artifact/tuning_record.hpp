// What a tuner found, as fields (util/fields.hpp). Packs hold this form: labels may be added, and none may change its
// meaning.
//
//   version   1
//   key       fields: device, problem, and a digest of the variants' names and request keys
//   winner    its index
//   code      a digest of the winner's code
//   trial     one for each variant: name, and nanoseconds or a reason
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <preheat/tuner.hpp>

namespace preheat {

struct TuningRecord {
  std::string key_fields;
  std::size_t winner = 0;
  std::string code;
  std::vector<Trial> trials;

  [[nodiscard]] std::string key() const;
  /// The winner's time.
  [[nodiscard]] double best_ms() const { return trials.at(winner).ms.value_or(0); }
  /// A field of the key.
  [[nodiscard]] std::string key_field(std::string_view label) const;

  [[nodiscard]] std::string encode() const;
  /// Throws unless `text` is a record.
  static TuningRecord decode(std::string_view text);
};

}  // namespace preheat
