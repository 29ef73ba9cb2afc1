#include "compile/request/parameter_names.hpp"

#include <algorithm>
#include <set>

#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

using TokenList = std::vector<std::string_view>;

/// Returns a kernel's unqualified name, such as "sort" for "&ns::sort<float, 4>".
std::string_view bare_name(std::string_view expression) {
  std::string_view name;
  for_each_identifier(expression.substr(0, expression.find('<')), [&](std::string_view part) { name = part; });
  return name;
}

/// Returns the name in a parameter's declaration, or an empty view unless it ends in a name that follows a type.
std::string_view declared_name(const TokenList& declaration) {
  static const std::set<std::string_view> qualifiers{"const",  "volatile", "__restrict__", "__restrict",
                                                     "struct", "enum",     "typename",     "__grid_constant__"};
  static const std::set<std::string_view> types{"char", "short", "int", "long", "double", "unsigned", "signed"};
  if (declaration.size() < 2) return {};
  const std::string_view last = declaration.back();
  const bool follows_type = std::any_of(declaration.begin(), declaration.end() - 1, [](std::string_view token) {
    return !leading_identifier(token).empty() && !qualifiers.contains(token);
  });
  const bool is_name = !qualifiers.contains(last) && !types.contains(last) && *(declaration.end() - 2) != ":";
  return follows_type && is_name ? leading_identifier(last) : std::string_view();
}

/// Returns the names in a parameter list, given the tokens after its "(". Returns nothing unless a function body
/// follows.
std::optional<TokenList> names_in_list(std::span<const std::string_view> tokens) {
  TokenList names;
  TokenList declaration;
  int depth = 0;
  bool named = false;  // The rest of this declaration is a default value or an array's extent.
  for (std::size_t at = 0; at + 1 < tokens.size(); ++at) {
    const std::string_view token = tokens[at];
    if (token == "#" || token == "." || token == ";") break;
    if (depth == 0 && (token == "," || token == ")")) {
      names.push_back(declared_name(declaration));
      if (token == ")") return tokens[at + 1] == "{" ? std::optional(names) : std::nullopt;
      declaration.clear();
      named = false;
      continue;
    }
    named |= depth == 0 && (token == "=" || token == "[");
    depth += static_cast<int>(contains("(<[{", token)) - static_cast<int>(contains(")>]}", token));
    if (!named) declaration.push_back(token);
  }
  return std::nullopt;
}

/// Maps a kernel's name and its number of parameters to each distinct list of names that it is defined with.
using Definitions = std::map<std::pair<std::string_view, std::size_t>, std::set<TokenList>>;

void add_definitions(Definitions& found, std::string_view text) {
  if (!contains(text, "__global__")) return;
  TokenList head;  // The tokens from `__global__` to the start of the body.
  for_each_token(text, [&](std::string_view token) {
    if (token == "__global__" || token == ";") head.clear();
    if (token == "__global__" || !head.empty()) head.push_back(token);
    if (token != "{") return;
    for (std::size_t at = 1; at + 1 < head.size(); ++at) {
      const auto names = head[at] == "(" ? names_in_list(std::span(head).subspan(at + 1)) : std::nullopt;
      if (names) found[{head[at - 1], names->size()}].insert(*names);
    }
    head.clear();
  });
}

}  // namespace

void find_parameter_names(const Request& request, std::map<std::string, Symbol, std::less<>>& kernels) {
  if (kernels.empty()) return;
  Definitions definitions;
  add_definitions(definitions, request.source);
  for (const auto& header : request.headers) add_definitions(definitions, header.second);
  for (auto& [expression, symbol] : kernels) {
    const std::set<TokenList>& found = definitions[{bare_name(expression), symbol.parameters.size()}];
    for (std::size_t i = 0; found.size() == 1 && i < symbol.parameters.size(); ++i)
      symbol.parameters[i].name = (*found.begin())[i];
  }
}

}  // namespace preheat
