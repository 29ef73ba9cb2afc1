#include "cache/artifact/artifact_format.hpp"

#include <limits>

#include "cuda/toolchain/enum_names.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"

namespace preheat {
namespace {

std::string encode_symbol(const std::string& expression, const Symbol& symbol) {
  Fields fields;
  fields.add("expression", expression).add("name", symbol.name);
  if (!symbol.is_kernel) fields.add("variable", "");
  for (const Parameter& parameter : symbol.parameters) {
    fields.add("parameter", Fields()
                                .add("type", parameter.type)
                                .add("kind", static_cast<std::uint64_t>(parameter.kind))
                                .add("size", parameter.size)
                                .add("pointee_kind", static_cast<std::uint64_t>(parameter.pointee_kind))
                                .add("pointee_size", parameter.pointee_size)
                                .add("pointee_const", parameter.pointee_const ? 1U : 0U)
                                .add("name", parameter.name)
                                .text());
  }
  return fields.text();
}

Parameter decode_parameter(std::string_view text) {
  const std::vector<Field> fields = parse_fields(text);
  const auto number = [&](std::string_view label, std::uint32_t max = std::numeric_limits<std::uint32_t>::max()) {
    return static_cast<std::uint32_t>(Field{label, value_of(fields, label)}.number(max));
  };
  constexpr auto last_kind = static_cast<std::uint32_t>(TypeKind::other);
  return {.type = std::string(value_of(fields, "type")),
          .kind = static_cast<TypeKind>(number("kind", last_kind)),
          .size = number("size"),
          .pointee_kind = static_cast<TypeKind>(number("pointee_kind", last_kind)),
          .pointee_size = number("pointee_size"),
          .pointee_const = number("pointee_const", 1) != 0,
          .name = std::string(value_of(fields, "name"))};
}

std::pair<std::string, Symbol> decode_symbol(std::string_view text) {
  const std::vector<Field> fields = parse_fields(text);
  Symbol symbol{std::string(value_of(fields, "name")), true, {}};
  for (const Field& field : fields) {
    if (field.label == "variable") symbol.is_kernel = false;
    if (field.label == "parameter") symbol.parameters.push_back(decode_parameter(field.value));
  }
  return {std::string(value_of(fields, "expression")), std::move(symbol)};
}

std::pair<std::string, Fact> decode_fact(std::string_view text) {
  const std::vector<Field> fields = parse_fields(text);
  const std::uint64_t bits = Field{"bits", value_of(fields, "bits")}.number(std::numeric_limits<std::uint64_t>::max());
  return {std::string(value_of(fields, "expression")), {bits, value_of(fields, "negative") == "1"}};
}

}  // namespace

std::string encode_artifact(const Artifact::Contents& contents) {
  Fields fields;
  fields.add("emit", to_string(contents.emit)).add("arch", contents.arch);
  fields.add("cuda_version", static_cast<std::uint64_t>(contents.cuda_version)).add("log", contents.log);
  for (const auto& [expression, symbol] : contents.kernels) fields.add("symbol", encode_symbol(expression, symbol));
  for (const auto& [expression, fact] : contents.facts) {
    fields.add(
        "fact",
        Fields().add("expression", expression).add("bits", fact.bits).add("negative", fact.negative ? 1U : 0U).text());
  }
  if (contents.producer != "NVRTC") fields.add("producer", contents.producer);
  if (!contents.lto_ptx.empty()) fields.add("lto_ptx", contents.lto_ptx);
  for (const std::string& name : contents.not_in_lto_ptx) fields.add("not_in_lto_ptx", name);
  for (const auto& [emit, code] : contents.other_code)
    fields.add("other_code", Fields().add("emit", to_string(emit)).add("code", code).text());
  for (const auto& [expression, name] : contents.lowered_names)
    fields.add("lowered", Fields().add("expression", expression).add("name", name).text());
  return fields.add("code", contents.code).text();
}

Artifact::Contents decode_artifact(std::string_view text) {
  const std::vector<Field> fields = parse_fields(text);
  Artifact::Contents contents;
  contents.code = value_of(fields, "code");
  contents.emit = parse_emit(value_of(fields, "emit"), "the kind of code");
  const std::string_view arch = value_of(fields, "arch");
  contents.arch = contents.emit == Emit::fatbin ? format_targets(parse_targets(arch)) : Target::parse(arch).real();
  contents.cuda_version = static_cast<int>(Field{"cuda_version", value_of(fields, "cuda_version")}.number(1'000'000));
  contents.log = value_of(fields, "log");
  for (const Field& field : fields) {
    if (field.label == "symbol") contents.kernels.insert(decode_symbol(field.value));
    if (field.label == "fact") contents.facts.insert(decode_fact(field.value));
    if (field.label == "producer") contents.producer = field.value;
    if (field.label == "lto_ptx") contents.lto_ptx = field.value;
    if (field.label == "not_in_lto_ptx") contents.not_in_lto_ptx.emplace_back(field.value);
    if (field.label != "other_code" && field.label != "lowered") continue;
    const std::vector<Field> parts = parse_fields(field.value);
    if (field.label == "lowered") {
      contents.lowered_names.emplace(value_of(parts, "expression"), value_of(parts, "name"));
    } else {
      contents.other_code.emplace(parse_emit(value_of(parts, "emit"), "the kind of code"), value_of(parts, "code"));
    }
  }
  if (contents.code.empty() || (contents.emit == Emit::cubin && !contents.code.starts_with("\177ELF"))) {
    reject("its code is not a valid {}", to_string(contents.emit));
  }
  return contents;
}

}  // namespace preheat
