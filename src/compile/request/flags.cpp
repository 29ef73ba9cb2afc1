#include "compile/request/flags.hpp"

#include <algorithm>
#include <utility>

#include "compile/request/request.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat {
namespace {

/// No real build nests this deep, so reaching the limit means that the files form a cycle.
constexpr int most_nested_options_files = 16;

/// Parses `words`, and replaces each --options-file with the flags in that file.
std::vector<Flag> expand_options_files(std::span<const std::string> words, const fs::path& directory, int depth) {
  std::vector<Flag> flags;
  for (Flag& flag : parse_flags(words)) {
    if (!flag.is("--options-file") || flag.lacks_value()) {
      flags.push_back(std::move(flag));
      continue;
    }
    if (depth == most_nested_options_files)
      reject("the options file {} names itself, directly or through others", flag.value);
    for (const std::string& file : flag.items()) {
      const std::string text = decode_text(read_file(directory / file, limits::source_bytes), file);
      std::ranges::move(expand_options_files(split_command_line(text), directory, depth + 1),
                        std::back_inserter(flags));
    }
  }
  return flags;
}

void check_flag(const Flag& flag) {
  for (const std::string& word : flag.words) check_one_line(word, "a flag");
  // NVRTC ignores some of its own options when they come last with no value, so only the others are refused for that.
  const bool absorbed = flag.is("--std") || flag.is("--gpu-architecture") || flag.has(trait::joined | trait::nvcc_only);
  if (absorbed && flag.lacks_value()) reject("the flag {} needs a value", flag.spelling());
  if (flag.has(trait::unsupported_output) && flag.has(trait::nvcc_only))
    reject("the flag {} asks nvcc for something other than code, which preheat does not make", flag.spelling());
  if (flag.is("--x") && flag.value != "cu") reject("the flag -x {} says that the source is not CUDA C++", flag.value);
}

/// Lets a flag such as -ptx choose the kind of output, unless the request already asks for something other than a
/// cubin.
void choose_emit(Request& request, const Flag& flag) {
  for (const Emit emit : {Emit::cubin, Emit::ptx, Emit::ltoir, Emit::fatbin}) {
    if (!flag.is(fmt::format("--{}", to_string(emit)))) continue;
    if (request.emit == Emit::cubin) request.emit = emit;
  }
}

// nvcc splits a -D or an -I at its commas, and NVRTC does not. The next two functions split a value only if it would
// make no sense whole: -DA,B is no definition, and -Ia,b is split if "a,b" does not exist but one of its parts does.

std::vector<std::string> definitions_in(const Flag& flag) {
  const bool is_list = flag.value.substr(leading_identifier(flag.value).size()).starts_with(',');
  return is_list ? split_at_commas(flag.value) : std::vector{flag.value};
}

std::vector<std::string> folders_in(const Flag& flag, const fs::path& directory) {
  const std::vector<std::string> items = split_at_commas(flag.value);
  const auto exists = [&](const std::string& folder) { return is_folder(directory / folder); };
  return items.size() > 1 && !exists(flag.value) && std::ranges::any_of(items, exists) ? items
                                                                                       : std::vector{flag.value};
}

/// Returns whether an -Xcudafe flag only controls diagnostics, as nearly all do. It then changes no code.
bool only_steers_diagnostics(const Flag& flag) {
  return flag.is("--cudafe-options") && std::ranges::all_of(flag.items(), [](std::string_view item) {
           return trim(item).starts_with("--diag_") || trim(item).starts_with("--display_error_number") ||
                  !trim(item).starts_with('-');
         });
}

}  // namespace

void absorb_flags(Request& request) {
  Options& options = request.options;
  const std::vector<std::string> words = std::exchange(options.flags, {});
  // A request that names nvcc keeps its options files. nvcc reads them itself, and existing packs have their names in
  // the request's key.
  std::vector<Flag> flags =
      request.backend == Backend::nvcc ? parse_flags(words) : expand_options_files(words, request.directory, 0);
  for (const Flag& flag : flags) {
    check_flag(flag);
    choose_emit(request, flag);
  }
  absorb_targets(request, flags);
  for (const Flag& flag : flags) {
    if (flag.is("--define-macro")) {
      for (const std::string& definition : definitions_in(flag)) {
        add_define(options, definition);
        std::erase(options.flags, fmt::format("-U{}", leading_identifier(definition)));  // The later of the two wins.
      }
    } else if (flag.is("--undefine-macro")) {
      options.flags.push_back("-U" + flag.value);
    } else if (flag.is("--include-path")) {
      std::ranges::copy(folders_in(flag, request.directory), std::back_inserter(options.include_dirs));
    } else if (flag.is("--std")) {
      options.std = parse_standard(flag.value);
    } else if (!flag.words.front().empty()) {
      options.flags.insert(options.flags.end(), flag.words.begin(), flag.words.end());
    }
    if ((flag.is("--dlink-time-opt") || flag.is("--lto")) && request.emit != Emit::ltoir &&
        request.emit != Emit::library)
      options.lto = true;
  }
}

std::string flag_needing_nvcc(const Options& options) {
  const std::vector<Flag> flags = parse_flags(options.flags);
  for (const Flag& flag : flags) {
    if (flag.has(trait::nvcc_only) && flag.has(trait::changes_code) && !only_steers_diagnostics(flag))
      return join(flag.words, " ");
  }
  // Reproducible builds redefine these macros, which NVRTC forbids.
  for (const char* macro : {"__DATE__", "__TIME__", "__TIMESTAMP__"}) {
    if (options.defines.contains(macro)) return fmt::format("-D{}", macro);
  }
  const std::vector<Flag> host_flags = host_compiler_flags(flags);
  const Flag* host_flag = find_flag(host_flags, trait::nvcc_only);
  return host_flag != nullptr ? "-Xcompiler " + join(host_flag->words, ",") : "";
}

bool is_relocatable(const Options& options) {
  bool relocatable = options.relocatable;
  for (const Flag& flag : parse_flags(options.flags)) {
    if (flag.is("--device-c") || flag.is("--device-w")) relocatable = flag.is("--device-c");
    if (flag.is("--relocatable-device-code")) relocatable = is_true(flag);
  }
  return relocatable;
}

std::string macro_value(std::string value) {
  for (std::size_t at = 0; !contains(value, "\"") && (at = value.find("\\,", at)) != nowhere;) value.erase(at, 1);
  return value;
}

}  // namespace preheat
