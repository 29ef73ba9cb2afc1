#include "route/forecast.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "base/strings.hpp"
#include "model/flags.hpp"
#include "model/lexer.hpp"
#include "route/host_names.hpp"
#include "route/route.hpp"
#include "route/scope_tracker.hpp"
#include "route/source_walk.hpp"
#include "worker/invocation.hpp"
#include "worker/program/device_headers.hpp"

namespace preheat {
namespace {

/// Every miss pays for the search, so it gives up on a large tree.
constexpr std::size_t most_files_read = 100;

/// These libraries keep their host code from NVRTC themselves, and are large.
bool is_device_library(std::string_view name) {
  return !name.starts_with("cutlass/util/") &&
         std::ranges::any_of(std::array{"cub/", "cuda/", "nv/", "thrust/", "cute/", "cutlass/", "Eigen/"},
                             [&](const char* folder) { return name.starts_with(folder); });
}

bool is_thrust_container(std::string_view name) { return name.starts_with("thrust/") && name.ends_with("_vector.h"); }

int nesting_change_of(const DirectiveLine& directive) {
  if (directive.keyword.starts_with("if")) return 1;
  return directive.keyword == "endif" ? -1 : 0;
}

class Forecast {
 public:
  Forecast(const Request& request, const Toolchain& toolchain)
      : request_(request), toolchain_(toolchain), may_launch_(is_relocatable(request.options)) {
    for (const auto& define : request.options.defines) macros_.insert(define.first);
  }

  /// `name` is as the compiler would spell it.
  std::string read(const fs::path& name, std::string_view text) {
    std::string reason;
    const auto found = [&](std::string_view where, const std::string& what) {
      reason = fmt::format("{}({}) {}", name.native(), 1 + std::count(text.begin(), where.begin(), '\n'), what);
    };
    ScopeTracker scopes;
    // An include guard is no condition, unless its macro is set already. Any other group hides all that it holds.
    int depth = 0;
    int guards = 0;
    bool is_first = true;
    std::string_view tested;
    const auto visit_directive = [&](const DirectiveLine& directive) {
      scopes.see(directive);
      const std::string_view macro = leading_identifier(directive.rest);
      const bool is_new = directive.keyword == "define" && macros_.emplace(macro).second;
      if (is_new && macro == tested && macro == directive.rest && depth == 1) guards = 1;
      tested = std::exchange(is_first, false) && directive.keyword == "ifndef" ? macro : "";
      depth += nesting_change_of(directive);
      if (depth == 0 || (depth == 1 && directive.keyword.starts_with("el"))) guards = 0;
      if (directive.keyword != "include" || depth != guards || !reason.empty()) return;
      if (!directive.rest.starts_with('<') && !directive.rest.starts_with('"')) return;
      const std::string header(directive.rest.substr(1, directive.rest.find_first_of(">\"", 1) - 1));
      if (!follow(header, directive.rest[0] == '"' ? name : fs::path(), reason))
        found(directive.rest, fmt::format("includes <{}>, a header of the host's", header));
    };
    std::string_view previous;
    bool skipped_code = false;  // Part of this declaration stands under a condition, and may be its __device__.
    const auto visit_token = [&](std::string_view token) {
      skipped_code = skipped_code || depth != guards;
      if (depth != guards || !reason.empty()) return;
      scopes.see(token);
      const bool launches = std::string_view(token.begin(), text.end()).starts_with("<<<") && previous != "operator";
      if (launches && !may_launch_ && !scopes.in_device_function() && !scopes.in_template())
        found(token, "launches a kernel from host code");
      if (token == "(" && scopes.is_marked_host_only() && !macros_.contains("__host__") && !skipped_code)
        found(token, "has a host function");
      previous = token;
      if (token == ";" || token == "}") skipped_code = false;
    };
    walk_source(text, visit_directive, visit_token);
    return reason;
  }

 private:
  /// Reads a header if it is the user's own. False if only the host has it. `includer` is empty for <>.
  bool follow(const std::string& header, const fs::path& includer, std::string& reason) {
    if (request_.headers.contains(header)) return true;
    if (is_thrust_container(header)) return false;
    if (is_device_library(header)) return true;
    if (search_path_.empty()) search_path_ = search_path(request_, toolchain_);
    std::vector<fs::path> folders = search_path_;
    if (!includer.empty())
      folders.insert(folders.begin(), {includer.parent_path(), fs::path(request_.name).parent_path()});
    for (const fs::path& folder : folders) {
      const fs::path path = folder / header;
      if (path.native().starts_with(virtual_root)) {
        if (std::ranges::count(device_headers(), path.native().substr(virtual_root.size()), &DeviceHeader::path) != 0)
          return true;
      } else if (is_file(request_.directory / path)) {
        const bool users = std::ranges::count(toolchain_.include_dirs, folder, &HeaderFolder::path) == 0;
        if (users && read_.size() < most_files_read && read_.insert(path.lexically_normal()).second)
          reason = read(path, read_file_or_empty(request_.directory / path));
        return true;
      }
    }
    return !is_host_header(header);
  }

  const Request& request_;
  const Toolchain& toolchain_;
  bool may_launch_;                            ///< In relocatable code, NVRTC takes any launch for a kernel's.
  std::set<std::string, std::less<>> macros_;  ///< All that may have been defined so far.
  std::vector<fs::path> search_path_;
  std::set<fs::path> read_;
};

/// NVRTC would compile a source whose kernels all stand under `#ifdef __NVCC__` without an error, to an empty module.
std::string kernels_for_nvcc_alone(const Request& request) {
  if (!contains(request.source, "__NVCC__") || request.options.defines.contains("__NVCC__")) return {};
  std::vector<bool> hidden{false};  // For each open group, whether only nvcc reads it.
  std::string_view first_hidden;
  bool any_visible = false;
  const auto visit_directive = [&](const DirectiveLine& directive) {
    const std::string condition = tokens_of(directive.rest);
    const bool needs_nvcc =
        directive.keyword == "ifdef"
            ? condition == "__NVCC__ "
            : directive.keyword == "if" && (condition == "defined ( __NVCC__ ) " || condition == "defined __NVCC__ ");
    const bool ends_group = directive.keyword == "endif" || directive.keyword.starts_with("el");
    if (ends_group && hidden.size() > 1) hidden.pop_back();
    if (directive.keyword.starts_with("if") || directive.keyword.starts_with("el"))
      hidden.push_back(hidden.back() || needs_nvcc);
    any_visible = any_visible || (directive.keyword == "define" && has_identifier(directive.rest, "__NVCC__"));
  };
  walk_source(request.source, visit_directive, [&](std::string_view token) {
    if (token != "__global__") return;
    any_visible = any_visible || !hidden.back();
    if (first_hidden.empty()) first_hidden = token;
  });
  if (any_visible || first_hidden.empty()) return {};
  return fmt::format("{}({}) is compiled only if __NVCC__ is defined", request.name,
                     1 + std::count(request.source.data(), first_hidden.data(), '\n'));
}

}  // namespace

std::string foreseen_host_code(const Request& request, const Toolchain& toolchain) {
  if (std::string reason = kernels_for_nvcc_alone(request); !reason.empty()) return reason;
  // A file that is included first could define any include guard.
  if (find_flag(parse_flags(request.options.flags), "--pre-include") != nullptr) return {};
  return Forecast(request, toolchain).read(request.name, request.source);
}

}  // namespace preheat
