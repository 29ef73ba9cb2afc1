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

/// Every cache miss pays for the search, so it stops following includes in a large tree.
constexpr std::size_t max_headers_forecast = 100;

/// Returns whether a header belongs to a library that hides its host code from NVRTC. Those are large and are not read.
bool is_device_library(std::string_view name) {
  return !name.starts_with("cutlass/util/") &&
         std::ranges::any_of(std::array{"cub/", "cuda/", "nv/", "thrust/", "cute/", "cutlass/", "Eigen/"},
                             [&](const char* folder) { return name.starts_with(folder); });
}

bool is_thrust_container(std::string_view name) { return name.starts_with("thrust/") && name.ends_with("_vector.h"); }

using MacroNames = std::set<std::string, std::less<>>;

/// Returns the location of `part`, which is a view into `text`, in the form "k.cu(12)".
std::string place_of(const fs::path& file, std::string_view text, std::string_view part) {
  return fmt::format("{}({})", file.native(), 1 + std::count(text.begin(), part.begin(), '\n'));
}

/// Follows the #if groups of one file, to tell what the compiler is sure to read. An include guard does not count as a
/// condition, unless its macro may already be defined. Everything in any other group is uncertain.
class ConditionTracker {
 public:
  /// Takes the file's next directive. If that is a #define, its macro is added to `macros`.
  void see(const DirectiveLine& directive, MacroNames& macros) {
    const std::string_view macro = leading_identifier(directive.rest);
    const bool is_new = directive.keyword == "define" && macros.emplace(macro).second;
    if (is_new && directive.rest == guard_candidate_) in_guard_ = true;
    guard_candidate_ = std::exchange(is_first_, false) && directive.keyword == "ifndef" ? macro : "";
    if (directive.keyword.starts_with("if")) ++depth_;
    if (directive.keyword == "endif") --depth_;
    if (depth_ == 0 || (depth_ == 1 && directive.keyword.starts_with("el"))) in_guard_ = false;
  }

  [[nodiscard]] bool is_surely_read() const { return depth_ == (in_guard_ ? 1 : 0); }

 private:
  int depth_ = 0;
  bool in_guard_ = false;
  bool is_first_ = true;
  std::string_view guard_candidate_;  ///< The macro of the file's opening #ifndef, until the next directive.
};

/// Searches a source and the user's headers for host code, in the order in which the compiler would read them.
class Forecast {
 public:
  Forecast(const Request& request, const Toolchain& toolchain)
      : request_(request), toolchain_(toolchain), may_launch_(is_relocatable(request.options)) {
    for (const auto& define : request.options.defines) macros_.insert(define.first);
  }

  /// Returns the first sign of host code in a file or its includes, or an empty string. `name` is the file's name as
  /// the compiler would print it.
  std::string read(const fs::path& name, std::string_view text) {
    std::string reason;
    ConditionTracker conditions;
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
  /// Describes the host code at the start of `rest`, or returns null if there is none.
  [[nodiscard]] const char* host_code_at(std::string_view rest, const ScopeTracker& scopes) const {
    if (scopes.is_launch(rest) && !may_launch_ && !scopes.in_device_function() && !scopes.in_template())
      return "launches a kernel from host code";
    if (rest.starts_with('(') && scopes.is_marked_host_only() && !macros_.contains("__host__"))
      return "has a host function";
    return nullptr;
  }

  /// Does as `read` does for the header of one #include. `operand` must be a view into `text`.
  std::string include(std::string_view operand, const fs::path& file, std::string_view text) {
    const std::optional<std::string> header = literal_header_name(operand);
    if (!header) return {};
    std::string reason;
    if (follow(*header, operand[0] == '"' ? file : fs::path(), reason)) return reason;
    return fmt::format("{} includes <{}>, a header of the host's", place_of(file, text, operand), *header);
  }

  /// Looks a header up, and if it is the user's own, reads it and sets `reason`. Returns false if only the host
  /// compiler has that header. `includer` is empty for an #include with angle brackets.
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
        const bool is_user_header = std::ranges::count(toolchain_.include_dirs, folder, &HeaderFolder::path) == 0;
        if (is_user_header && read_.size() < max_headers_forecast && read_.insert(path.lexically_normal()).second)
          reason = read(path, read_file_or_empty(request_.directory / path));
        return true;
      }
    }
    return !is_host_header(header);
  }

  const Request& request_;
  const Toolchain& toolchain_;
  bool may_launch_;    ///< In relocatable code, NVRTC accepts any launch as one from device code.
  MacroNames macros_;  ///< Every macro that may have been defined so far.
  std::vector<fs::path> search_path_;
  std::set<fs::path> read_;
};

/// Returns a reason if all of the source's kernels stand under `#ifdef __NVCC__`. NVRTC would compile such a source to
/// an empty module with no error, so `Router` would never see it.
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

std::string predict_nvcc_reason(const Request& request, const Toolchain& toolchain) {
  if (std::string reason = kernels_for_nvcc_alone(request); !reason.empty()) return reason;
  // A file that is included first could define any include guard.
  if (find_flag(parse_flags(request.options.flags), "--pre-include") != nullptr) return {};
  return Forecast(request, toolchain).read(request.name, request.source);
}

}  // namespace preheat
