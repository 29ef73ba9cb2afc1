#include "compile/nvrtc/route/forecast.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/route/host_names.hpp"
#include "compile/nvrtc/route/route.hpp"
#include "compile/nvrtc/route/scope_tracker.hpp"
#include "compile/request/flags.hpp"
#include "compile/worker/device_headers.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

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

using MacroNames = std::set<std::string, std::less<>>;

/// Such as "k.cu(12)", for a view into `text`.
std::string place_of(const fs::path& file, std::string_view text, std::string_view part) {
  return fmt::format("{}({})", file.native(), 1 + std::count(text.begin(), part.begin(), '\n'));
}

/// Follows the #if groups of one file, to tell what the compiler is sure to read. An include guard is no condition,
/// unless its macro may be set already. Any other group hides all that it holds.
class Conditions {
 public:
  /// Adds each macro that the file may define to `macros`.
  void see(const DirectiveLine& directive, MacroNames& macros) {
    const std::string_view macro = leading_identifier(directive.rest);
    const bool is_new = directive.keyword == "define" && macros.emplace(macro).second;
    if (is_new && directive.rest == tested_) in_guard_ = true;
    tested_ = std::exchange(is_first_, false) && directive.keyword == "ifndef" ? macro : "";
    if (directive.keyword.starts_with("if")) ++depth_;
    if (directive.keyword == "endif") --depth_;
    if (depth_ == 0 || (depth_ == 1 && directive.keyword.starts_with("el"))) in_guard_ = false;
  }

  [[nodiscard]] bool is_surely_read() const { return depth_ == (in_guard_ ? 1 : 0); }

 private:
  int depth_ = 0;
  bool in_guard_ = false;
  bool is_first_ = true;
  std::string_view tested_;  ///< What the file's first directive tested, if that was the last one seen.
};

class Forecast {
 public:
  Forecast(const Request& request, const Toolchain& toolchain)
      : request_(request), toolchain_(toolchain), may_launch_(is_relocatable(request.options)) {
    for (const auto& define : request.options.defines) macros_.insert(define.first);
  }

  /// `name` is as the compiler would spell it.
  std::string read(const fs::path& name, std::string_view text) {
    std::string reason;
    Conditions conditions;
    ScopeTracker scopes;
    const auto visit_directive = [&](const DirectiveLine& directive) {
      scopes.see(directive);
      conditions.see(directive, macros_);
      if (reason.empty() && directive.keyword == "include" && conditions.is_surely_read())
        reason = include(directive.rest, name, text);
    };
    const auto visit_token = [&](std::string_view token) {
      if (!conditions.is_surely_read()) scopes.skip();
      if (!conditions.is_surely_read() || !reason.empty()) return;
      scopes.see(token);
      if (const char* sign = host_code_at({token.begin(), text.end()}, scopes))
        reason = fmt::format("{} {}", place_of(name, text, token), sign);
    };
    walk_source(text, visit_directive, visit_token);
    return reason;
  }

 private:
  /// In words, the host code that starts `rest`; null if none does.
  [[nodiscard]] const char* host_code_at(std::string_view rest, const ScopeTracker& scopes) const {
    if (scopes.is_launch(rest) && !may_launch_ && !scopes.in_device_function() && !scopes.in_template())
      return "launches a kernel from host code";
    if (rest.starts_with('(') && scopes.is_marked_host_only() && !macros_.contains("__host__"))
      return "has a host function";
    return nullptr;
  }

  /// `operand` is that of an #include, and a view into `text`.
  std::string include(std::string_view operand, const fs::path& file, std::string_view text) {
    const std::optional<std::string> header = literal_header_name(operand);
    if (!header) return {};
    std::string reason;
    if (follow(*header, operand[0] == '"' ? file : fs::path(), reason)) return reason;
    return fmt::format("{} includes <{}>, a header of the host's", place_of(file, text, operand), *header);
  }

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
  bool may_launch_;    ///< In relocatable code, NVRTC takes any launch for a kernel's.
  MacroNames macros_;  ///< All that may have been defined so far.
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
  return place_of(request.name, request.source, first_hidden) + " is compiled only if __NVCC__ is defined";
}

}  // namespace

std::string foreseen_host_code(const Request& request, const Toolchain& toolchain) {
  if (std::string reason = kernels_for_nvcc_alone(request); !reason.empty()) return reason;
  // A file that is included first could define any include guard.
  if (find_flag(parse_flags(request.options.flags), "--pre-include") != nullptr) return {};
  return Forecast(request, toolchain).read(request.name, request.source);
}

}  // namespace preheat
