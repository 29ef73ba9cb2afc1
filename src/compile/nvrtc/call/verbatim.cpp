#include "compile/nvrtc/call/verbatim.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "compile/request/request.hpp"
#include "cuda/toolchain/options.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/file.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Throws if NVRTC itself must see one of these options.
void require_servable(std::span<const std::string> options) {
  for (const Flag& flag : parse_flags(options)) {
    if (flag.has(trait::nvcc_only)) continue;  // NVRTC refuses those, in words of its own.
    if (flag.is("--optix-ir")) reject("the option {} asks for OptiX IR", flag.spelling());
    if (flag.is("--use-bundled-headers")) reject("the option {} installs NVRTC's own headers", flag.spelling());
    if (flag.has(trait::unsupported_output)) reject("the option {} asks for Tile IR", flag.spelling());
    if (!flag.has(trait::no_pch)) continue;
    reject("the option {} {}", flag.spelling(),
           flag.has(trait::nvrtc_only) ? "manages NVRTC's own precompiled headers" : "times the compiler");
  }
}

/// The first release that knows the options of precompiled headers.
constexpr int first_release_with_pch = 12080;

/// Takes out the options of NVRTC's automatic PCH, which ours replaces: a client that gives them wants a fast compile,
/// and no particular file. Those that name a PCH file stay, and so do those that NVRTC would refuse.
std::vector<std::string> without_automatic_pch(std::vector<std::string> options, bool& wants_pch) {
  std::erase_if(options, [&](const std::string& option) {
    const Flag flag = parse_flags({&option, 1}).front();
    if (flag.is("--pch") && option == flag.spelling()) return wants_pch = true;
    if (flag.is("--pch-dir")) return is_folder(flag.value);
    return (flag.is("--pch-verbose") || flag.is("--pch-messages") || flag.is("--instantiate-templates-in-pch")) &&
           (flag.value == "true" || flag.value == "false");
  });
  return options;
}

/// Two spellings of an option, each with what joins it to its value.
struct Spellings {
  std::string_view brief;
  std::string_view full;

  /// Tells whether `option` is this one, however it is joined to its value.
  [[nodiscard]] bool name(std::string_view option) const {
    return trim(option).starts_with(brief) || trim(option).starts_with(full.substr(0, full.size() - 1));
  }

  /// Returns the value, unless NVRTC may read more into it than its text: as a list, with quotes, or from the next
  /// option.
  [[nodiscard]] std::optional<std::string_view> plain_value(std::string_view option) const {
    if (!option.starts_with(brief) && !option.starts_with(full)) return std::nullopt;
    option.remove_prefix(option.starts_with(brief) ? brief.size() : full.size());
    if (option.empty() || option != trim(option) || option[0] == '=' || option.find_first_of(",\"'\\\n\r") != nowhere)
      return std::nullopt;
    return option;
  }
};

constexpr Spellings define_option{"-D", "--define-macro="};
constexpr Spellings include_option{"-I", "--include-path="};

/// Makes typed options of the macros that no other option names, since the order of those cannot matter.
void take_defines(Options& options) {
  std::map<std::string, std::set<const std::string*>> naming;
  for (const std::string& option : options.flags) {
    const std::string_view text = trim(option);
    if (include_option.name(text)) continue;
    for (const std::string_view part : {text, text.substr(std::min<std::size_t>(2, text.size()))})  // As in -UNAME.
      for_each_identifier(part, [&](std::string_view name) { naming[std::string(name)].insert(&option); });
  }
  std::vector<std::string> rest;
  for (const std::string& option : options.flags) {
    const std::string_view text = define_option.plain_value(option).value_or("");
    const std::string_view name = text.substr(0, text.find('='));
    if (is_identifier(name) && naming[std::string(name)].size() == 1) {
      options.defines.emplace(name, name == text ? "1" : text.substr(name.size() + 1));
    } else {
      rest.push_back(option);
    }
  }
  options.flags = std::move(rest);
}

/// Makes typed options of all the -I options or of none, since their order matters.
void take_include_dirs(Options& options) {
  std::vector<std::filesystem::path> folders;
  for (const std::string& option : options.flags) {
    if (!include_option.name(option)) continue;
    const auto folder = include_option.plain_value(option);
    if (!folder) return;
    folders.emplace_back(*folder);
  }
  options.include_dirs = std::move(folders);
  std::erase_if(options.flags, [](const std::string& option) { return include_option.name(option); });
}

}  // namespace

void take_nvrtc_options(Request& request, const std::vector<std::string>& given, int release) {
  const std::vector<std::string> options =
      release >= first_release_with_pch ? without_automatic_pch(given, request.reuse_preamble) : given;
  require_servable(split_command_line(environment_variable("NVRTC_APPEND_FLAGS")));
  require_servable(options);

  request.backend = Backend::nvrtc;
  request.directory = absolute_directory(request.directory);
  request.options = {.flags = options};
  // After one of these, the next option is a value, whatever it looks like.
  const auto hands_on = [](const std::string& option) {
    return (option.starts_with("-X") || option.ends_with("-include")) && !contains(option, "=");
  };
  const auto is_taken = [&](const std::string& before, const std::string& option) {
    return hands_on(before) && (define_option.name(option) || include_option.name(option));
  };
  if (std::ranges::adjacent_find(options, is_taken) == options.end()) {
    take_defines(request.options);
    take_include_dirs(request.options);
  }

  const std::vector<Flag> flags = parse_flags(options);
  const Flag* arch_flag = find_flag(flags, "--gpu-architecture");
  std::string_view arch = arch_flag != nullptr ? trim(arch_flag->value) : "";
  if (arch.empty()) arch = release < 13000 ? "compute_52" : "compute_75";
  request.emit = arch.starts_with("sm_") ? Emit::cubin : Emit::ptx;
  if (arch.starts_with("lto_") || find_flag(flags, "--dlink-time-opt") != nullptr) request.emit = Emit::ltoir;
  request.options.arch = Target::parse(arch.substr(arch.starts_with("lto_") ? 4 : 0)).real();
}

bool may_read_files(std::string text) {
  // A word may be spliced from two lines, or pasted from two tokens.
  std::erase_if(text, [](char c) { return c == '\\' || c == '\n' || c == '\r' || c == ' ' || c == '\t'; });
  return std::ranges::any_of(std::array{"include", "embed", "##", "%:", "??", "-optf", "-file"},
                             [&](const char* sign) { return contains(text, sign); });
}

bool is_self_contained(const Request& request) {
  std::string text = request.source + join(request.options.flags, " ") + environment_variable("NVRTC_APPEND_FLAGS");
  for (const auto& define : request.options.defines) text += define.second;
  text += join(request.kernels, " ");
  return !may_read_files(std::move(text));
}

}  // namespace preheat
