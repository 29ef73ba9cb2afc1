#include "compile/nvrtc/route/router.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "compile/link/device_runtime.hpp"
#include "compile/link/verdict.hpp"
#include "compile/nvrtc/route/host_names.hpp"
#include "compile/nvrtc/route/implicit_names.hpp"
#include "compile/nvrtc/route/scope_tracker.hpp"
#include "compile/request/flags.hpp"
#include "compile/worker/protocol.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

bool says_any(const Diagnostic& error, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(error.message, phrase); });
}

// Libraries are recognised by a part of their path, because a project may keep its own copy of one anywhere.
constexpr std::array hosted_libraries{"/thrust/", "/cub/", "/Eigen/"};
constexpr std::array device_libraries{"/cuda/std/", "/cute/", "/cutlass/"};

bool lies_in(const Diagnostic& error, std::span<const char* const> libraries) {
  return !error.file.ends_with(".cu") &&
         std::ranges::any_of(libraries, [&](const char* folder) { return contains(error.file, folder); });
}

bool is_about_launch(const Diagnostic& error) {
  return says_any(error, {"device-side kernel launch", "requires separate compilation mode"});
}

std::string_view undefined_name(const Diagnostic& error) {
  if (error.message.starts_with("identifier ") && error.message.ends_with(" is undefined"))
    return error.quoted_after("identifier ");
  return error.quoted_after("the global scope has no ");
}

std::string_view missing_std_name(const Diagnostic& error) { return error.quoted_after("\"std\" has no member "); }

std::string_view missing_header(const Diagnostic& error) { return error.quoted_after("open source file "); }

/// Returns whether the #if conditions around the #error at `line` test the compiler or the system. NVRTC defines few
/// such macros, so the same source may pass under nvcc.
bool asks_about_platform(std::string_view text, int line) {
  const std::string_view error = line_of(text, line);
  std::vector<bool> groups{false};
  const auto visit = [&](const DirectiveLine& directive) {
    if (directive.keyword.starts_with("if")) groups.push_back(groups.back());
    if (directive.keyword == "endif" && groups.size() > 1) groups.pop_back();
    if (!directive.keyword.starts_with("if") && !directive.keyword.starts_with("elif")) return;
    for_each_identifier(directive.rest, [&](std::string_view name) {
      const bool same_under_nvcc = name.starts_with("__CUDA_ARCH") || name == "__cplusplus";
      if (name.starts_with('_') && !same_under_nvcc) groups.back() = true;
    });
  };
  if (!error.empty()) walk_source({text.begin(), error.begin()}, visit);
  return groups.back();
}

/// Returns whether an error is about a GCC extension that nvcc accepts: a builtin, a statement expression, a case range
/// or an array of length zero.
bool uses_gnu_extension(const Diagnostic& error) {
  const std::string code = tokens_of(error.whole.substr(std::min(error.whole.find('\n'), error.whole.size())));
  return undefined_name(error).starts_with("__builtin_") || contains(code, "( { ") ||
         (contains(code, "case ") && contains(code, ". . . ")) ||
         (says_any(error, {"size of an array"}) && contains(code, "[ 0 ] "));
}

/// Returns whether a text has `main`, or launches a kernel or calls the CUDA runtime outside device code. Code in a
/// template or under an #if counts too, so this is only a hint.
bool has_host_code(std::string_view text) {
  ScopeTracker scopes;
  bool found = false;
  const auto visit = [&](std::string_view token) {
    scopes.see(token);
    const std::string_view rest(token.begin(), text.end());
    const bool is_call = rest.substr(token.size()).starts_with('(');
    if (!scopes.in_device_function())
      found = found || scopes.is_launch(rest) || (is_call && (token == "main" || is_host_runtime_function(token)));
  };
  walk_source(text, [&](const DirectiveLine& directive) { scopes.see(directive); }, visit);
  return found;
}

}  // namespace

Router::Router(const Request& request, const Toolchain& toolchain, std::string_view log)
    : request_(request), toolchain_(toolchain), errors_(errors_in(log)) {}

std::optional<Route> Router::next_route(const Route& tried, RouteEvidence& evidence) const {
  if (errors_.empty() || errors_.front().file.ends_with(builtin_header)) return std::nullopt;
  if (!tried.hosted && wants_stand_ins()) {
    Route route = tried;
    route.hosted = true;
    return route;
  }
  for (const Diagnostic& error : errors_) {
    const std::string host_code = host_code_in(error);
    if (host_code.empty()) continue;
    record_evidence(error, evidence);
    evidence.blames_whole_request = contains(error.whole, "detected during");
    return Route{.nvcc_reason = fmt::format("{} {}", error.place(), host_code)};
  }

  Route route = tried;
  for (const Diagnostic& error : errors_) {
    Route alone = tried;
    add_remedy(error, tried, alone);
    if (alone == tried) continue;
    add_remedy(error, tried, route);
    record_evidence(error, evidence);
  }
  if (route != tried) return route;

  const Diagnostic& first = errors_.front();
  if (is_library_error(first)) {
    evidence.blames_any_macro = true;
    record_evidence(first, evidence);
  } else if (may_suit_nvcc(first, tried)) {
    evidence.blames_whole_request = true;
  } else {
    return std::nullopt;
  }
  return Route{.nvcc_reason = fmt::format("{} does not compile under NVRTC ({})", first.place(), first.message)};
}

bool Router::may_suit_nvcc(const Diagnostic& error, const Route& tried) const {
  if (error.file.empty()) {
    // With -G, NVRTC keeps even unused host functions, and the assembler then misses the functions that they call.
    const bool debug =
        request_.options.debug || find_flag(parse_flags(request_.options.flags), "--device-debug") != nullptr;
    return debug && says_any(error, {"Unresolved extern function"});
  }
  if (!missing_header(error).empty() || says_any(error, {"static assertion", "#error directive"})) return false;
  if (uses_gnu_extension(error)) return true;
  if (tried.hosted && lies_in(error, hosted_libraries)) return true;  // The stand-ins have only the commonest names.
  // Host code can break the rules for device code in too many ways to list.
  return !in_device_code(error) && (has_host_code(request_.source) || has_host_code(text_at(error, request_)));
}

bool Router::wants_stand_ins() const {
  const auto is_of_library = [](const Diagnostic& error) {
    return lies_in(error, hosted_libraries) && !contains(error.whole, "detected during");
  };
  // If the user's own code has host code too, the source needs nvcc with or without stand-ins.
  return std::ranges::any_of(errors_, is_of_library) && std::ranges::none_of(errors_, [&](const Diagnostic& error) {
           return !lies_in(error, hosted_libraries) && !host_code_in(error).empty();
         });
}

std::string Router::host_code_in(const Diagnostic& error) const {
  if (const std::string_view header = missing_header(error); !header.empty())
    return is_host_header(header) ? fmt::format("includes <{}>, a header of the host's", header) : "";
  if (says_any(error, {"__host__ function is not allowed", "is considered a host function"}))
    return "has a host function";
  if (says_any(error, {"is considered a host variable"})) return "has a host variable";
  if (says_any(error, {"annotation on lambda requires"})) return "has an extended lambda";
  if (contains(error.whole, "cub::Device") || contains(error.whole, "cuda::par"))
    return "uses a device-wide algorithm, which only host code can launch";
  if (says_any(error, {"excessive recursion"}) &&
      find_flag(parse_flags(request_.options.flags), "--ftemplate-depth") != nullptr)
    return "needs -ftemplate-depth";

  // The remaining errors are real mistakes inside a kernel, but signs of host code anywhere else.
  std::string sign;
  if (is_about_launch(error) && (request_.backend != Backend::nvrtc || !is_relocatable(request_.options))) {
    sign = "launches a kernel from host code";
  } else if (says_any(error, {"device code does not support", "is not allowed in device code", "thread_local specifier",
                              "dynamic initialization is not supported"})) {
    sign = fmt::format("has host code ({})", error.message);
  } else if (const std::string_view name = undefined_name(error); !name.empty()) {
    // The device runtime shares many names with the host's, but a call outside a kernel means the host's function.
    const bool is_called = contains(tokens_of(error.whole), fmt::format("{} ( ", name));
    if ((is_called && is_host_runtime_function(name)) ||
        (is_host_name(name, is_called) && header_for_global_name(name, toolchain_.cuda).empty()))
      sign = fmt::format("uses {}, which only host code has", name);
  } else if (const std::string_view member = missing_std_name(error); is_host_std_name(member)) {
    sign = fmt::format("uses std::{}, which only host code has", member);
  }
  return sign.empty() || in_device_code(error) ? "" : sign;
}

void Router::add_remedy(const Diagnostic& error, const Route& tried, Route& route) const {
  std::string header;
  if (const std::string_view name = undefined_name(error); !name.empty()) {
    header = header_for_global_name(name, toolchain_.cuda);
    // Most of the device runtime is declared only in relocatable code.
    if (name.starts_with("cuda") && tried.implicit_headers.contains(header)) route.device_runtime = true;
  } else if (const std::string_view member = missing_std_name(error); !member.empty()) {
    header = header_for_std_name(member);
  } else if (is_about_launch(error) || lacks_device_runtime(error.message)) {
    if (tried.device_runtime) header = device_runtime_header;
    route.device_runtime = true;
  } else if (says_any(error, {"\"--device-int128\""})) {
    route.int128 = true;
  } else if (says_any(error, {"TmaDescriptor"}) && says_any(error, {"CUtensorMap"})) {
    header = device_runtime_header;  // It makes the two one type, as they are under nvcc.
  } else if (const std::string_view called = error.quoted_after("more than one instance of overloaded function ");
             !called.empty() && header_for_global_name(called, toolchain_.cuda) == "std/cmath") {
    header = "std/cmath";  // It has the overloads for integers, as in sqrt(2).
  }
  if (!header.empty()) route.implicit_headers.insert(std::move(header));
}

bool Router::is_library_error(const Diagnostic& error) const {
  if (!missing_header(error).empty() || contains(error.whole, "detected during")) return false;
  // This error comes of the two definitions of int64_t, which `Options::long_int64` reconciles.
  if (says_any(error, {"invalid redeclaration of type name"})) return false;
  if (says_any(error, {"#error directive"})) return asks_about_platform(text_at(error, request_), error.line);
  if (error.file.starts_with(virtual_root) || error.file.starts_with("/usr/include/")) return true;
  return lies_in(error, hosted_libraries) || lies_in(error, device_libraries) ||
         std::ranges::any_of(toolchain_.include_dirs,
                             [&](const HeaderFolder& folder) { return error.file.starts_with(folder.path.native()); });
}

bool Router::in_device_code(const Diagnostic& error) const {
  const std::string text = text_at(error, request_);
  return text.empty() || is_in_device_function(text, error.line);
}

void Router::record_evidence(const Diagnostic& error, RouteEvidence& evidence) const {
  for (const std::string_view name : {undefined_name(error), missing_std_name(error)}) {
    if (!name.empty()) evidence.names.emplace(name);
  }
  if (error.file.empty() || error.file.ends_with("__nv_name_map")) {
    evidence.lines.insert(tokens_of(request_.source));  // No single line is to blame, so all of them count.
  } else if (text_at(error, request_) == request_.source) {
    evidence.lines.insert(tokens_of(line_of(request_.source, error.line)));
  }
}

}  // namespace preheat
