#include "compile/nvrtc/call/nvrtc_flags.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/request/flags.hpp"
#include "util/file.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// NVRTC has -Werror and -Wreorder from CUDA 13.1 on.
constexpr int first_release_with_werror = 13010;

/// Translates the --diag_suppress and --diag_error options of -Xcudafe. NVRTC knows diagnostics only by number, so one
/// that is given by name is skipped, and keeps its default severity.
void add_diagnostic_controls(std::vector<std::string>& words, const Flag& cudafe_options) {
  std::string option;
  for (const std::string& item : cudafe_options.items()) {
    for (std::string word : split_command_line(item)) {
      if (word.starts_with('-')) {
        const std::string name = word.substr(0, word.find('='));
        option = name == "--diag_suppress" ? "--diag-suppress" : name == "--diag_error" ? "--diag-error" : "";
        word.erase(0, name.size() + 1);
      }
      if (!option.empty() && parse_unsigned(word)) words.push_back(fmt::format("{}={}", option, word));
    }
  }
}

/// Translates -Werror, leaving out the kinds of warning that are about host code.
void add_warnings_as_errors(std::vector<std::string>& words, const Flag& werror) {
  for (const std::string& kind : werror.items()) {
    const bool about_host_code = kind == "cross-execution-space-call" || kind == "default-stream-launch" ||
                                 kind == "missing-launch-bounds" || kind == "ext-lambda-captures-this";
    if (!about_host_code) words.push_back("-Werror=" + kind);
  }
}

/// Translates --pre-include. nvcc takes a list with commas, while to NVRTC a comma is part of a file's name. So the
/// value is split unless a file has the whole of it as its name.
void add_pre_includes(std::vector<std::string>& words, const Flag& pre_include, const fs::path& directory) {
  const bool is_one_file = is_file(directory / pre_include.value);
  for (const std::string& file : is_one_file ? std::vector{pre_include.value} : pre_include.items())
    words.push_back("--pre-include=" + file);
}

/// Appends to `words` what NVRTC needs in place of `flag`, which may be nothing.
void add_translated_flag(std::vector<std::string>& words, const Flag& flag, const Request& request, int release) {
  if (flag.is("--ptxas-options")) {
    for (const std::string& option : assembler_options(flag)) words.push_back("-Xptxas=" + option);
  } else if (flag.is("--pre-include")) {
    add_pre_includes(words, flag, request.directory);
  } else if (flag.is("--Werror")) {
    if (release >= first_release_with_werror) add_warnings_as_errors(words, flag);
  } else if (flag.is("--Wreorder")) {
    if (release >= first_release_with_werror) words.emplace_back("-Wreorder");
  } else if (flag.is("--Wno-deprecated-declarations")) {
    words.emplace_back("--diag-suppress=1215,1444");
  } else if (flag.is("--resource-usage")) {
    words.emplace_back("-Xptxas=-v");
  } else if (flag.is("--cudafe-options")) {
    add_diagnostic_controls(words, flag);
  } else if (flag.is("--expt-relaxed-constexpr")) {
    // NVRTC needs neither this option nor the next, but sources test the macros that nvcc defines for them.
    words.emplace_back("-D__CUDACC_RELAXED_CONSTEXPR__=1");
  } else if (flag.is("--extended-lambda") || flag.is("--expt-extended-lambda")) {
    words.emplace_back("-D__CUDACC_EXTENDED_LAMBDA__=1");
  } else if (flag.is("--lto")) {
    words.emplace_back("-dlto");
  } else if (!flag.has(trait::nvcc_only) && !flag.is("--system-include") && !flag.is("--include-path")) {
    // NVRTC takes the value of some options only after "=".
    words.push_back(flag.words.size() == 2 ? flag.words[0] + "=" + flag.value : flag.words[0]);
  }
}

}  // namespace

std::vector<std::string> nvrtc_flags(const Request& request, int release) {
  const std::vector<Flag> flags = parse_flags(request.options.flags);
  const std::vector<Flag> host_flags = host_compiler_flags(flags);
  std::vector<std::string> words;
  // nvcc preprocesses device code with the host compiler, so that compiler's -D, -U and -include affect it too.
  for (const Flag& flag : host_flags) {
    if (flag.is("--define-macro") || flag.is("--undefine-macro"))
      words.push_back(fmt::format("{}{}", flag.spec->short_name, flag.value));
    if (flag.is("--pre-include")) words.push_back("--pre-include=" + flag.value);
  }
  for (const Flag& flag : flags) {
    if (flag.spec != nullptr || !forwards_unknown_flags(flags)) add_translated_flag(words, flag, request, release);
  }
  return words;
}

bool must_fail_on_warnings(const Options& options, int release) {
  return release < first_release_with_werror && std::ranges::any_of(
                                                    parse_flags(options.flags),
                                                    [](const Flag& flag) {
                                                      return flag.is("--Werror") &&
                                                             std::ranges::count(flag.items(), "all-warnings") != 0;
                                                    });
}

}  // namespace preheat
