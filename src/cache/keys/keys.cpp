#include "cache/keys/keys.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "cuda/toolchain/enum_names.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

std::string last_component(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.has_filename() ? normal.filename() : normal.parent_path().filename();
}

/// Names an include directory in a way that survives a move of its tree. One that contains the source is named by the
/// relative path to it, such as "../..", and any other by its last component.
std::string relocatable_name(fs::path folder, const Request& request) {
  fs::path source = request.name;
  // A source that is only a string lies nowhere, and the working directory must not count.
  if (folder.is_relative() || source.has_parent_path() || is_file(request.directory / source)) {
    folder = request.directory / folder;
    source = request.directory / source;
  }
  const std::string relative =
      (folder / "x").lexically_normal().parent_path().lexically_relative(source.lexically_normal().parent_path());
  return !relative.empty() && relative.find_first_not_of("./") == std::string::npos ? relative : last_component(folder);
}

std::string without_absolute_path(const std::string& flag) {
  const std::size_t at = flag.starts_with('/') ? 0 : flag.find("=/") + 1;
  return flag[at] == '/' ? flag.substr(0, at) + last_component(flag.substr(at)) : flag;
}

/// Returns the fields that both keys have. A source or header counts by its digest, unless `generated` has that digest:
/// then it counts by the description that it was generated from (see `Request::generated`).
Fields shared_fields(const Request& request, const std::map<std::string, std::string>& generated,
                     std::string_view backend) {
  const Options& options = request.options;
  const auto identify = [&](std::string_view text) {
    std::string own = digest(text);
    return generated.contains(own) ? generated.at(own) : own;
  };
  Fields key;
  key.add("file", fs::path(request.name).filename().native()).add("source", identify(request.source));
  for (const auto& [name, text] : request.headers) key.add("in-memory header", name + " " + identify(text));
  for (const std::string& kernel : request.kernels) key.add("kernel", kernel);
  for (const auto& [name, value] : options.defines) key.add("define", name + "=" + value);
  if (options.std != 17) key.add("std", static_cast<std::uint64_t>(options.std));
  if (options.max_registers) key.add("max_registers", static_cast<std::uint64_t>(*options.max_registers));
  for (const auto& [set, name] : {std::pair{options.debug, "debug"},
                                  {options.line_info, "line_info"},
                                  {options.fast_math, "fast_math"},
                                  {options.relocatable, "relocatable"},
                                  {!options.default_device, "no default_device"},
                                  {options.lto && request.emit != Emit::ltoir, "lto"},
                                  {options.long_int64, "long_int64"}}) {
    if (set) key.add("option", name);
  }
  for (const std::string& fact : request.facts) key.add("fact", fact);
  for (const Input& input : request.inputs)
    key.add("input", fs::path(input.name).filename().native() + " " + digest(input.bytes));
  for (const std::string& flag : options.link_flags) key.add("link flag", flag);
  if (!backend.empty()) key.add("backend", backend);
  return key;
}

using Values = std::vector<std::string>;

std::map<std::string, std::array<Values, 2>> differing_labels(std::string_view ours, std::string_view theirs) {
  std::map<std::string, std::array<Values, 2>> labels;
  for (const Field& field : parse_fields(ours)) labels[std::string(field.label)][0].emplace_back(field.value);
  for (const Field& field : parse_fields(theirs)) labels[std::string(field.label)][1].emplace_back(field.value);
  std::erase_if(labels, [](const auto& label) { return label.second[0] == label.second[1]; });
  return labels;
}

std::string only_in(Values values, const Values& others) {
  std::erase_if(values, [&](const std::string& value) { return std::ranges::count(others, value) != 0; });
  return values.empty() ? "none" : fmt::format("{:.200}", join(values, ", "));
}

}  // namespace

std::string_view backend_label(Backend backend) {
  return backend == Backend::nvrtc || backend == Backend::automatic ? "" : to_string(backend);
}

Fields request_key(const Request& request) { return request_key(request, backend_label(request.backend)); }

Fields request_key(const Request& request, std::string_view backend) {
  Fields key = shared_fields(request, request.generated, backend);
  for (const fs::path& folder : request.options.include_dirs)
    key.add("include directory", relocatable_name(folder, request));
  for (const std::string& flag : request.options.flags) key.add("flag", without_absolute_path(flag));
  return key;
}

Fields build_key(const Request& request, std::string_view backend, const Roots& roots, const Fields& compiler) {
  Fields key = shared_fields(request, {}, backend);
  for (const std::string& flag : request.options.flags) key.add("flag", flag);
  key.add("target", request.options.arch).add("emit", to_string(request.emit));
  for (const Root& root : roots.all()) key.add("header root", root.label);
  for (const Field& field : parse_fields(compiler.text())) key.add(field.label, field.value);
  return key;
}

std::vector<std::string> differences(std::string_view ours, std::string_view theirs) {
  std::vector<std::string> found;
  for (const auto& [label, values] : differing_labels(ours, theirs)) {
    const auto& [here, there] = values;
    if (label == "source") {
      found.emplace_back("source (its text)");
    } else if (std::ranges::is_permutation(here, there)) {
      found.push_back(label + " (the order)");
    } else {
      found.push_back(fmt::format("{} ({} here, {} there)", label, only_in(here, there), only_in(there, here)));
    }
  }
  return found;
}

void NearestKey::consider(std::string_view fields) {
  std::size_t distance = 0;
  for (const auto& [label, values] : differing_labels(ours_, fields)) {
    // Another file is a poor guide, however alike. Otherwise fewer labels win, and then fewer values.
    distance += label == "file" ? 10'000 : 100;
    const Values& there = values[1];
    distance += static_cast<std::size_t>(std::ranges::count_if(
        values[0], [&](const std::string& value) { return std::ranges::count(there, value) == 0; }));
  }
  if (!best_.empty() && distance >= distance_) return;
  best_ = fields;
  distance_ = distance;
}

std::string NearestKey::describe() const {
  if (best_.empty()) return {};
  return fmt::format("the nearest entry, of {}, differs in {}", value_of(parse_fields(best_), "file"),
                     join(differences(ours_, best_), " and in "));
}

}  // namespace preheat
