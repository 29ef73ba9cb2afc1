// Serialises an artifact together with its record, so that it can be handed to another process.
#include <bit>
#include <limits>

#include "cache/artifact/artifact_format.hpp"
#include "cache/artifact/record_format.hpp"
#include "cache/store/envelope.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"

namespace preheat {
namespace {

constexpr std::string_view artifact_key = "artifact";

}  // namespace

std::string encode_record(const Record& record) {
  Fields fields;
  fields.add("origin", static_cast<std::uint64_t>(record.origin)).add("compiler", record.compiler);
  fields.add("cache_reason", record.cache_reason)
      .add("pch_reason", record.pch_reason)
      .add("pch_bytes", record.pch_bytes);
  if (!record.backend_reason.empty()) fields.add("backend_reason", record.backend_reason);
  if (record.pch) fields.add("pch", static_cast<std::uint64_t>(*record.pch));
  for (const auto& [phase, ms] : record.ms) fields.add("ms " + phase, std::bit_cast<std::uint64_t>(ms));
  return fields.text();
}

Record decode_record(std::string_view text) {
  constexpr std::uint64_t any = std::numeric_limits<std::uint64_t>::max();
  Record record;
  for (const Field& field : parse_fields(text)) {
    if (field.label == "origin") record.origin = static_cast<Origin>(field.number(static_cast<int>(Origin::pack)));
    if (field.label == "compiler") record.compiler = field.value;
    if (field.label == "cache_reason") record.cache_reason = field.value;
    if (field.label == "backend_reason") record.backend_reason = field.value;
    if (field.label == "pch") record.pch = static_cast<PchStatus>(field.number(static_cast<int>(PchStatus::fallback)));
    if (field.label == "pch_reason") record.pch_reason = field.value;
    if (field.label == "pch_bytes") record.pch_bytes = field.number(any);
    if (field.label.starts_with("ms "))
      record.ms[std::string(field.label.substr(3))] = std::bit_cast<double>(field.number(any));
  }
  return record;
}

std::string Artifact::to_bytes() const {
  return wrap(artifact_key,
              Fields().add("contents", encode_artifact(*contents_)).add("record", encode_record(record_)).text());
}

Artifact Artifact::from_bytes(std::string_view bytes) try {
  const std::string text = unwrap(artifact_key, bytes);
  const std::vector<Field> fields = parse_fields(text);
  return {std::make_shared<Contents>(decode_artifact(value_of(fields, "contents"))),
          decode_record(value_of(fields, "record"))};
} catch (const Error& error) {
  reject("these bytes are no artifact that to_bytes() wrote: {}", error.message());
}

}  // namespace preheat
