#include "compile/nvcc/snapshot/anonymous_namespaces.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "compile/nvcc/steps/stretches.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// The launch stubs reach the members of anonymous namespaces through this macro.
constexpr std::string_view stubs_macro = "\n#define _NV_ANON_NAMESPACE ";
constexpr std::string_view placeholder_stem = "_zzpreheat";

/// The placeholder is long and repeats its stem, so that `restore` still finds it in a string that GCC has split over
/// lines, and GCC is unlikely to hide such a string in an inlined `memcpy`.
std::string namespace_placeholder() {
  std::string name = "_GLOBAL__N_";
  while (name.size() < 300) name += placeholder_stem;
  return name;
}

/// Returns whether the namespace's body that `text` starts with defines only variables. In doubt it returns false.
bool has_only_variables(std::string_view text) {
  static const std::set<std::string_view> others{"(",      "'",        "class",   "enum",  "extern", "namespace",
                                                 "struct", "template", "typedef", "union", "using"};
  constexpr std::string_view unused = "__attribute__((unused))";
  int depth = 0;
  bool has_other = false;
  bool is_after_name = false;  // Elsewhere, a `[` starts a lambda.
  for (std::size_t at = 0, end = 0; !has_other && (end = text.find('\n', at)) != nowhere; at = end + 1) {
    std::string line(text.substr(at, end - at));
    if (line.starts_with('#')) continue;
    if (contains(line, "R\"")) return false;  // A raw string may go on over lines.
    if (const std::size_t attribute = line.find(unused); attribute != nowhere) line.erase(attribute, unused.size());
    for_each_token(line, [&](std::string_view token) {
      if (depth < 0) return;
      has_other = has_other || others.contains(token) || (token == "[" && !is_after_name);
      depth += static_cast<int>(token == "{") - static_cast<int>(token == "}");
      is_after_name = token == "]" || is_identifier_part(token.front());
    });
    if (depth < 0) return !has_other;
  }
  return false;
}

/// Returns whether the last line marker that names a file, ahead of `offset`, names another than the first does.
bool is_in_header(std::string_view text, std::size_t offset) {
  const auto file_in = [&](std::size_t marker) {
    return file_of_marker(text.substr(marker, text.find('\n', marker) - marker));
  };
  while (offset > 0 && (offset = text.rfind("\n# ", offset - 1)) != nowhere) {
    if (const std::string_view file = file_in(offset + 1); !file.empty()) return file != file_in(0);
  }
  return false;
}

/// One `namespace { ... }` of the source or its headers.
struct AnonymousBlock {
  std::size_t begin;
  std::size_t body;
  std::string_view scope;  ///< That around it, as in `::a::b::`.
  bool can_be_renamed;
};

/// Returns nothing if a block does not have the form in which cudafe++ is known to write it:
///
///   namespace NAME ATTRIBUTE { }; using namespace SCOPE::NAME;
///   #pragma GCC diagnostic ignored "-Wattributes"
///   namespace NAME ATTRIBUTE { BODY }
std::vector<AnonymousBlock> find_anonymous_blocks(std::string_view text, const std::string& name) {
  const std::string opening = fmt::format(R"(namespace {} __attribute__((visibility("hidden")))  {{ )", name);
  const std::string declaration = opening + "}; using namespace ";
  const std::string definition =
      fmt::format("{}; \n#pragma GCC diagnostic ignored \"-Wattributes\"\n{}", name, opening);
  std::vector<AnonymousBlock> blocks;
  for (std::size_t at = 0; (at = find_in_text(text, name, at)) != nowhere; at = blocks.back().body) {
    const std::size_t begin = text.rfind("namespace ", at);
    if (begin == nowhere || !text.substr(begin).starts_with(declaration)) return {};
    const std::size_t scope = begin + declaration.size();
    const std::size_t scope_end = find_in_text(text, name, scope);
    if (scope_end == nowhere || !text.substr(scope_end).starts_with(definition)) return {};
    const std::size_t body = scope_end + definition.size();
    blocks.push_back({begin, body, text.substr(scope, scope_end - scope),
                      is_in_header(text, begin) && has_only_variables(text.substr(body))});
  }
  return blocks;
}

/// Returns whether blocks in these scopes may be parts of one namespace. GCC looks for the namespace that a block
/// extends in inline namespaces too.
bool may_be_one_namespace(std::string_view text, std::string_view outer, std::string_view inner) {
  if (outer.size() > inner.size()) std::swap(outer, inner);
  if (outer == inner || !inner.starts_with(outer)) return outer == inner;
  return find_in_text(text, fmt::format("inline namespace {} ", leading_identifier(inner.substr(outer.size())))) !=
         nowhere;
}

/// Returns the scopes whose anonymous namespace can be renamed as a whole. One that was split in two would have other
/// symbols and warnings.
std::set<std::string_view> scopes_to_rename(std::string_view text, const std::vector<AnonymousBlock>& blocks) {
  std::set<std::string_view> renamed;
  std::set<std::string_view> kept;
  for (const AnonymousBlock& block : blocks) (block.can_be_renamed ? renamed : kept).insert(block.scope);
  std::erase_if(renamed, [&](std::string_view scope) {
    return std::ranges::any_of(kept, [&](std::string_view other) { return may_be_one_namespace(text, scope, other); });
  });
  return renamed;
}

/// Returns code that lets `SCOPE::name::member` find a member of `SCOPE::placeholder`.
std::string forward_namespace(std::string_view scope, std::string_view name, std::string_view placeholder) {
  std::string opening;
  std::string closing;
  for (const std::string_view part : split(scope, ':')) {
    if (part.empty()) continue;
    opening += fmt::format("namespace {} {{ ", part);
    closing += '}';
  }
  return fmt::format(R"({}namespace {} __attribute__((visibility("hidden"))) {{ using namespace {}{}; }}{})", opening,
                     name, scope, placeholder, closing);
}

}  // namespace

AnonymousNamespaces::AnonymousNamespaces(std::string& text) {
  const std::string_view given = text;
  const std::size_t macro = given.rfind(stubs_macro);
  if (macro == nowhere) return;
  const std::string name(leading_identifier(given.substr(macro + stubs_macro.size())));
  const std::vector<AnonymousBlock> blocks = find_anonymous_blocks(given.substr(0, macro), name);
  const std::set<std::string_view> scopes = scopes_to_rename(given, blocks);
  if (scopes.empty()) return;

  const std::string placeholder = namespace_placeholder();
  std::string renamed;
  renamed.reserve(given.size() + (given.size() / 64));
  std::size_t copied = 0;
  for (const AnonymousBlock& block : blocks) {
    if (!scopes.contains(block.scope)) continue;
    for (std::size_t at = block.begin; (at = find_in_text(given.substr(0, block.body), name, at)) != nowhere;
         at = copied) {
      renamed.append(given.substr(copied, at - copied)).append(placeholder);
      copied = at + name.size();
    }
  }
  renamed.append(given.substr(copied, macro - copied));
  for (const std::string_view scope : scopes) renamed.append("\n").append(forward_namespace(scope, name, placeholder));
  renamed.append(given.substr(macro));
  name_ = name;
  text = std::move(renamed);
}

std::optional<std::string> AnonymousNamespaces::restore(std::string_view assembly) const {
  if (name_.empty()) return std::string(assembly);
  const std::string placeholder = namespace_placeholder();
  const std::string mangled = std::to_string(placeholder.size()) + placeholder;
  std::string restored;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = find_in_text(assembly, mangled, copied)) != nowhere; copied = at + mangled.size()) {
    // `L_Z` starts a variable's symbol as a template's argument, which makes it part of a class's or function's name.
    const std::size_t line = assembly.rfind('\n', at) + 1;
    if (contains(assembly.substr(line, at - line), "L_Z")) return std::nullopt;
    restored.append(assembly.substr(copied, at - copied)).append(std::to_string(name_.size())).append(name_);
  }
  restored.append(assembly.substr(copied));
  return find_in_text(restored, placeholder_stem) == nowhere ? std::optional(std::move(restored)) : std::nullopt;
}

}  // namespace preheat
