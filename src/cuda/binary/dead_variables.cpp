#include "cuda/binary/dead_variables.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Removes one "<length><name>" from the front of a mangled name, and returns the name.
std::string_view take_name(std::string_view& mangled) {
  const std::size_t digits = std::min(mangled.find_first_not_of("0123456789"), mangled.size());
  const std::string_view name = mangled.substr(digits, parse_unsigned(mangled.substr(0, digits)).value_or(0));
  mangled.remove_prefix(digits + name.size());
  return name;
}

/// Returns the symbol that a line such as ".global .align 4 .u32 NAME = 1;" defines, or an empty view for any other
/// line.
std::string_view variable_defined_by(std::string_view line, bool whole_program) {
  if (line.starts_with(".weak ") || (whole_program && line.starts_with(".visible ")))
    line.remove_prefix(line.find(' ') + 1);
  if (!line.starts_with(".global .align ") || !line.ends_with(';')) return {};
  const std::string_view head = trim(line.substr(0, line.find_first_of("[=;")));
  return head.substr(head.rfind(' ') + 1);
}

}  // namespace

bool is_library_symbol(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return false;
  symbol.remove_prefix(symbol.starts_with("_ZN") ? 3 : 2);
  std::string_view outer = take_name(symbol);
  const bool internal = outer.starts_with("_INTERNAL_");
  if (internal) outer = take_name(symbol);
  const std::string_view inner = take_name(symbol);
  // The outer namespace is not enough, because users also put variables in namespaces such as `cuda` and `cute`. Two
  // things are safe. Whatever is in a library's versioned or reserved inner namespace is the library's own. And a
  // static variable or a template's instance can be looked up only if the request names it, in which case it is kept
  // anyway.
  if (outer == "cuda" &&
      (inner.starts_with("__") || ((inner == "std" || inner == "ptx") && take_name(symbol).starts_with("__"))))
    return true;
  while (!take_name(symbol).empty()) {
  }
  const bool static_or_template = internal || symbol.starts_with('I');
  if (outer == "cuda") return static_or_template && (inner == "std" || inner == "ptx");
  if (outer == "preheat_coop") return true;
  if (outer == "cub") return inner.starts_with("CUB_") || inner.starts_with("_V_");
  if (outer == "thrust") return inner.starts_with("THRUST_") || inner.starts_with("_V_");
  return static_or_template &&
         (outer == "cute" || outer == "cutlass" || outer == "cooperative_groups" || outer.starts_with("__cccl"));
}

std::vector<DeadVariable> dead_variables(std::string_view ptx, const std::set<std::string, std::less<>>& kept,
                                         bool whole_program) {
  std::vector<DeadVariable> dead;
  std::unordered_map<std::string_view, int> occurrences;
  for (const std::string_view line : split(ptx, '\n')) {
    const std::string_view symbol = variable_defined_by(line, whole_program);
    if (!is_library_symbol(symbol) || kept.contains(symbol) || line.end() == ptx.end()) continue;
    dead.push_back({symbol, {line.data(), line.size() + 1}});
    occurrences[symbol] = 0;
  }
  if (dead.empty()) return dead;
  for (std::size_t at = 0; (at = ptx.find("_Z", at)) != std::string_view::npos;) {
    const std::string_view name = leading_identifier(ptx.substr(at));
    if (const auto found = occurrences.find(name); found != occurrences.end()) ++found->second;
    at += name.size();
  }
  // A symbol that occurs just once occurs only in its own definition.
  std::erase_if(dead, [&](const DeadVariable& variable) { return occurrences[variable.symbol] != 1; });
  return dead;
}

std::string remove_dead_variables(std::string_view ptx, const std::vector<DeadVariable>& dead) {
  std::string result;
  const auto* copied = ptx.begin();
  for (const DeadVariable& variable : dead) {
    result.append(copied, variable.line.begin());
    copied = variable.line.end();
  }
  return result.append(copied, ptx.end());
}

}  // namespace preheat
