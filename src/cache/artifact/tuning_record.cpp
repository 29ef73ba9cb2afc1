#include "cache/artifact/tuning_record.hpp"

#include <cmath>

#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

constexpr std::uint64_t record_version = 1;
constexpr double nanoseconds_per_ms = 1e6;

Trial decode_trial(std::string_view text) {
  Trial trial;
  for (const Field& field : parse_fields(text)) {
    if (field.label == "name") trial.name = field.value;
    if (field.label == "reason") trial.reason = field.value;
    if (field.label == "nanoseconds")
      trial.ms = static_cast<double>(field.number(std::uint64_t{1} << 53)) / nanoseconds_per_ms;
  }
  return trial;
}

}  // namespace

std::string TuningRecord::key() const { return digest(key_fields); }

std::string TuningRecord::key_field(std::string_view label) const {
  return std::string(value_of(parse_fields(key_fields), label));
}

std::string TuningRecord::encode() const {
  Fields fields;
  fields.add("version", record_version).add("key", key_fields).add("winner", winner).add("code", code);
  for (const Trial& trial : trials) {
    Fields part;
    part.add("name", trial.name);
    if (trial.ms) part.add("nanoseconds", static_cast<std::uint64_t>(std::llround(*trial.ms * nanoseconds_per_ms)));
    if (!trial.reason.empty()) part.add("reason", trial.reason);
    fields.add("trial", part.text());
  }
  return fields.text();
}

TuningRecord TuningRecord::decode(std::string_view text) {
  const std::vector<Field> fields = parse_fields(text);
  if (const std::string_view version = value_of(fields, "version"); version != std::to_string(record_version))
    reject("a tuning record is of version '{:.20}', and this preheat reads {}", version, record_version);
  TuningRecord record{std::string(value_of(fields, "key")), 0, std::string(value_of(fields, "code")), {}};
  parse_fields(record.key_fields);  // This throws if they are malformed.
  for (const Field& field : fields) {
    if (field.label == "trial") record.trials.push_back(decode_trial(field.value));
  }
  record.winner = Field{"winner", value_of(fields, "winner")}.number(record.trials.size());
  if (record.winner == record.trials.size() || !record.trials[record.winner].ms)
    reject("a tuning record's winner has no time");
  return record;
}

}  // namespace preheat
