#include "cache/keys/roots.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "cuda/binary/formats.hpp"
#include "cuda/toolchain/flag_queries.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// In a stored log, this character stands on either side of a root's label.
constexpr char mark = '\x01';

/// Tells whether a path may start at `at`: NVRTC writes "PATH(LINE): ..." and "at line N of PATH".
bool may_start_path(std::string_view line, std::size_t at) {
  return at == 0 || (line.substr(0, at).ends_with(" of ") && contains(line.substr(0, at), "at line "));
}

}  // namespace

Roots::Roots(const Request& request, std::span<const HeaderFolder> toolchain)
    : directory_(request.directory), source_name_(request.name) {
  add("source", request.name.substr(0, request.name.rfind('/') + 1), true);
  // The working directory is a root only if it can matter: in-memory headers seem to lie there, and flags may name
  // files there.
  const std::vector<Flag> flags = parse_flags(request.options.flags);
  const auto may_name_file = [](const Flag& flag) { return flag.spec == nullptr || flag.has(trait::path); };
  if (!request.headers.empty() || std::ranges::any_of(flags, may_name_file) ||
      find_flag(host_compiler_flags(flags), trait::path) != nullptr)
    add("cwd", "", true);
  const auto& folders = request.options.include_dirs;
  for (std::size_t i = 0; i < folders.size(); ++i) add(fmt::format("I{}", i), folders[i], true);
  const std::vector<std::string> system_folders = system_include_dirs(request.options);
  for (std::size_t i = 0; i < system_folders.size(); ++i) add(fmt::format("isystem{}", i), system_folders[i], true);
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    const Input& input = request.inputs[i];
    if (recognise(input.bytes) == Format::source)
      add(fmt::format("input{}", i), input.name.substr(0, input.name.rfind('/') + 1), true);
  }
  for (const HeaderFolder& folder : toolchain) add(folder.role, folder.path, false);
}

void Roots::add(std::string label, const std::string& spelled, bool is_users) {
  const std::string folder = spelled.empty() || spelled.ends_with('/') ? spelled : spelled + '/';
  roots_.push_back({std::move(label), folder, absolute(folder), is_users});
}

const Root* Roots::find(std::string_view label) const {
  const auto found = std::ranges::find(roots_, label, &Root::label);
  return found == roots_.end() ? nullptr : &*found;
}

std::string Roots::absolute(std::string_view path) const {
  std::string full = path.starts_with('/') ? std::string(path) : fmt::format("{}/{}", directory_, path);
  for (const std::string_view idle : {"/./", "//"}) {
    for (std::size_t at = 0; (at = full.find(idle, at)) != std::string::npos;) full.erase(at, idle.size() - 1);
  }
  return full;
}

std::vector<const Root*> Roots::holding(std::string_view path) const {
  std::vector<const Root*> found;
  for (const Root& root : roots_) {
    if (path.starts_with(root.absolute)) found.push_back(&root);
  }
  std::ranges::sort(found, {}, [](const Root* root) { return std::pair(~root->absolute.size(), root); });
  return found;
}

std::string Roots::abstract_log(std::string_view log) const {
  std::string result;
  for (const std::string_view line : split(log, '\n')) {
    for (std::size_t at = 0; at < line.size(); ++at) {
      const std::string_view rest = line.substr(at);
      const std::string_view path = rest.substr(0, at == 0 ? rest.rfind('(', rest.find("): ")) : rest.size());
      const bool is_path =
          may_start_path(line, at) && (at != 0 || (line[0] != ' ' && contains(line, "): ") && path != line));
      const std::vector<const Root*> holders = is_path ? holding(absolute(path)) : std::vector<const Root*>();
      if (!holders.empty() && rest.starts_with(holders[0]->spelled) && !path.starts_with("__nv_")) {
        result += fmt::format("{0}{1}{0}", mark, holders[0]->label);
        at += holders[0]->spelled.size();
      }
      if (at < line.size()) result += line[at] == mark ? ' ' : line[at];
    }
    result += '\n';
  }
  result.pop_back();
  return result;
}

std::string Roots::concrete_log(std::string_view log) const {
  std::string result;
  bool is_label = false;
  for (const std::string_view part : split(log, mark)) {
    const Root* root = is_label ? find(part) : nullptr;
    if (root != nullptr) {
      result += root->spelled;
    } else {
      result += is_label ? fmt::format("<{}>/", part) : std::string(part);
    }
    is_label = !is_label;
  }
  return result;
}

}  // namespace preheat
