// The stored forms of `PchEntry` and `SelfTestResult`, each a MessagePack map. The keys are written out, and not taken
// from the members' names, because they are part of the format of files that are already in users' caches.
#include "compile/nvrtc/pch/entry.hpp"

#include "compile/worker/protocol_fields.hpp"

namespace preheat {
namespace {

void visit_entry_fields(auto& entry, auto visit) {
  visit("kind", entry.kind);
  visit("reason", entry.reason);
  visit("file", entry.file);
  visit("headers", entry.headers);
  visit("offered", entry.in_memory_names);
  visit("log", entry.log);
  visit("maker", entry.creator_name);
  visit("macro_lines", entry.macro_lines);
  visit("tied_to", entry.source_identity);
}

void visit_self_test_fields(auto& result, auto visit) {
  visit("pch", result.pch_works);
  visit("names", result.names_complete);
  visit("detail", result.detail);
}

}  // namespace

// The JSON library finds these four by argument-dependent lookup, so they cannot be in the anonymous namespace.

inline void to_json(nlohmann::json& json, const PchEntry& entry) {
  visit_entry_fields(entry, [&](const char* key, const auto& field) { json[key] = field; });
}

inline void from_json(const nlohmann::json& json, PchEntry& entry) {
  visit_entry_fields(entry, [&](const char* key, auto& field) { json.at(key).get_to(field); });
}

inline void to_json(nlohmann::json& json, const SelfTestResult& result) {
  visit_self_test_fields(result, [&](const char* key, const auto& field) { json[key] = field; });
}

inline void from_json(const nlohmann::json& json, SelfTestResult& result) {
  visit_self_test_fields(result, [&](const char* key, auto& field) { json.at(key).get_to(field); });
}

template std::string serialise<PchEntry>(const PchEntry&);
template std::optional<PchEntry> deserialise<PchEntry>(std::string_view);
template std::string serialise<SelfTestResult>(const SelfTestResult&);
template std::optional<SelfTestResult> deserialise<SelfTestResult>(std::string_view);

}  // namespace preheat
