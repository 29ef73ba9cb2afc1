#include "cuda/toolchain/target.hpp"

#include <algorithm>
#include <cctype>

#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {

Target Target::parse(std::string_view text) {
  std::string name;
  for (const char c : trim(text)) {
    if (c != '_' && c != '.') name += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  std::string_view rest = name;
  for (const std::string_view prefix : {"sm", "compute"}) {
    if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
  }
  Target target;
  if (rest.ends_with('a') || rest.ends_with('f')) {
    target.suffix = rest.back();
    rest.remove_suffix(1);
  }
  const auto capability = parse_unsigned(rest);
  if (!capability || *capability < 10 || *capability > 999) {
    reject("'{}' is not a target; expected one such as sm_80, sm_90a or sm_100f", text);
  }
  target.capability = static_cast<int>(*capability);
  if ((target.suffix == "a" && target.capability < 90) || (target.suffix == "f" && target.capability < 100)) {
    reject("'{}' is not a target; the suffix a exists only from sm_90 on, and f from sm_100 on", text);
  }
  return target;
}

std::size_t Target::max_shared_bytes() const {
  constexpr std::size_t kibibyte = 1024;
  if (capability < 70) return 48 * kibibyte;
  if (capability < 80) return (capability == 75 ? 64 : 96) * kibibyte;
  if (capability == 80 || capability == 87) return 163 * kibibyte;
  return (capability < 90 || capability / 10 == 12 ? 99 : 227) * kibibyte;
}

std::string ListedTarget::name() const {
  if (is_native()) return ptx ? "native+PTX" : "native";
  return ptx ? target.virtual_name() : target.real();
}

std::vector<ListedTarget> parse_targets(std::string_view text) {
  std::string list(text);
  std::ranges::replace_if(list, [](char c) { return c == ';' || c == ' '; }, ',');
  std::vector<ListedTarget> targets;
  for (std::string_view item : split(list, ',')) {
    item = trim(item);
    if (item.empty()) continue;
    const bool with_ptx = lower_case(item).ends_with("+ptx");
    if (with_ptx) item.remove_suffix(4);
    const Target target = lower_case(item) == "native" ? Target{} : Target::parse(item);
    targets.push_back({target, lower_case(item).starts_with("compute")});
    if (with_ptx) targets.push_back({target, true});
  }
  return targets;
}

std::string format_targets(const std::vector<ListedTarget>& targets) {
  std::vector<std::string> names;
  for (const ListedTarget& target : targets) {
    if (std::ranges::count(names, target.name()) == 0) names.push_back(target.name());
  }
  return join(names, ",");
}

std::optional<Target> named_target(std::string_view text) {
  const std::vector<ListedTarget> targets = parse_targets(text);
  if (targets.empty()) return std::nullopt;
  if (std::ranges::count(targets, targets[0].target, &ListedTarget::target) != std::ssize(targets))
    reject("'{}' names several targets, and only one can be used here; name just one", text);
  return targets[0].is_native() ? std::nullopt : std::optional(targets[0].target);
}

std::string single_target(std::string_view text) {
  const std::optional<Target> target = named_target(text);
  return target ? target->real() : "";
}

std::string format_cuda_version(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace preheat
