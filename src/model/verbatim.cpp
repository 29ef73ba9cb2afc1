#include "model/verbatim.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/file.hpp"
#include "base/strings.hpp"
#include "model/lexer.hpp"
#include "model/request.hpp"
#include "toolchain/target.hpp"

namespace preheat {
namespace {

/// Part of an option's name, and why NVRTC itself must see that option.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> left_to_nvrtc{{
    {"pch", "manages NVRTC's own precompiled headers"},
    {"optix", "asks for OptiX IR"},
    {"tile", "asks for Tile IR"},
    {"-keep", "keeps the compiler's files"},
    {"bundled", "installs NVRTC's own headers"},
}};

void require_servable(std::string_view option) {
  option = trim(option);
  if (!option.starts_with('-') || option.starts_with("-D") || option.starts_with("-U") || option.starts_with("-I"))
    return;
  const std::string_view name = option.substr(0, option.find_first_of("= "));
  if (is_timing_flag(name)) reject("the option {} times the compiler", name);
  for (const auto& [part, why] : left_to_nvrtc) {
    if (contains(name, part)) reject("the option {} {}", name, why);
  }
}

/// The first release that knows the options of precompiled headers.
constexpr int first_release_with_pch = 12080;

/// Takes out the options of NVRTC's automatic PCH, which ours replaces: a client that gives them wants a fast compile,
/// and no particular file. Those that name a PCH file stay, and so do those that NVRTC would refuse.
std::vector<std::string> without_automatic_pch(std::vector<std::string> options, bool& wants_pch) {
  std::erase_if(options, [&](const std::string& option) {
    if (!option.starts_with('-')) return false;
    const std::size_t equals = option.find('=');
    const std::string name = option.substr(0, equals).substr(option.starts_with("--") ? 2 : 1);
    const std::string value = equals == nowhere ? "" : option.substr(equals + 1);
    if (name == "pch" && equals == nowhere) return wants_pch = true;
    if (name == "pch-dir") return is_folder(value);
    return (name == "pch-verbose" || name == "pch-messages" || name == "instantiate-templates-in-pch") &&
           (value == "true" || value == "false");
  });
  return options;
}

/// Two spellings of an option, each with what joins it to its value.
struct Spellings {
  std::string_view brief;
  std::string_view full;

  /// Whether `option` is this one, however it is joined to its value.
  [[nodiscard]] bool name(std::string_view option) const {
    return trim(option).starts_with(brief) || trim(option).starts_with(full.substr(0, full.size() - 1));
  }

  /// The value, unless NVRTC may read more into it than its text: as a list, with quotes, or from the next option.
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

/// Takes the macros that no other option names, since the order of those cannot count.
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

/// Takes all or none, since their order counts.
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

/// The value of the last -arch; empty if there is none.
std::string_view architecture_in(const std::vector<std::string>& options) {
  std::string_view found;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const std::string_view option = trim(options[i]);
    const std::size_t end = option.find_first_of("= ");
    if (option.substr(0, end) != "-arch" && option.substr(0, end) != "--gpu-architecture") continue;
    if (end != nowhere) {
      found = trim(option.substr(end + 1));
    } else if (i + 1 < options.size()) {
      found = options[i + 1];
    }
  }
  return found;
}

}  // namespace

void take_nvrtc_options(Request& request, const std::vector<std::string>& given, int release) {
  const std::vector<std::string> options =
      release >= first_release_with_pch ? without_automatic_pch(given, request.reuse_preamble) : given;
  const std::string appended = environment_variable("NVRTC_APPEND_FLAGS");
  for (const std::string_view option : split(appended, ' ')) require_servable(option);
  for (const std::string& option : options) require_servable(option);

  request.backend = verbatim_backend;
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

  std::string_view arch = architecture_in(options);
  if (arch.empty()) arch = release < 13000 ? "compute_52" : "compute_75";
  const auto is_lto = [](const std::string& option) { return option == "-dlto" || option == "--dlink-time-opt"; };
  request.emit = arch.starts_with("sm_") ? Emit::cubin : Emit::ptx;
  if (arch.starts_with("lto_") || std::ranges::any_of(options, is_lto)) request.emit = Emit::ltoir;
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
