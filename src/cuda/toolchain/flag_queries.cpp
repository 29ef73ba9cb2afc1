#include "cuda/toolchain/flag_queries.hpp"

#include <algorithm>

#include "util/strings.hpp"

namespace preheat {

std::vector<std::string> system_include_dirs(const Options& options) {
  const std::vector<Flag> flags = parse_flags(options.flags);
  std::vector<Flag> all = host_compiler_flags(flags);
  all.insert(all.end(), flags.begin(), flags.end());
  std::vector<std::string> folders;
  for (const std::string_view name : {"--include-path", "--system-include"}) {
    for (const Flag& flag : all) {
      if (flag.is(name)) std::ranges::move(flag.items(), std::back_inserter(folders));
    }
  }
  return folders;
}

bool has_line_tables(const Request& request) {
  const Options& options = request.options;
  const auto makes_tables = [&](const Flag& flag) {
    if (flag.has(trait::nvcc_only) && request.emit != Emit::library) return false;  // -g is for host code.
    const auto for_assembler = flag.is("--ptxas-options") ? assembler_options(flag) : std::vector<std::string>();
    return flag.has(trait::line_tables) || find_flag(parse_flags(for_assembler), trait::line_tables) != nullptr;
  };
  return options.debug || options.line_info || std::ranges::any_of(parse_flags(options.flags), makes_tables);
}

std::vector<std::string> assembler_options(const Flag& flag) {
  std::vector<std::string> options;
  for (const std::string& item : flag.items()) {
    for (std::string& word : split_command_line(item)) {
      // The assembler has lists of its own, as in --entry=a,b.
      const bool continues_list = !word.starts_with('-') && !options.empty() && contains(options.back(), "=");
      if (continues_list) {
        options.back() += "," + word;
      } else {
        options.push_back(std::move(word));
      }
    }
  }
  return options;
}

}  // namespace preheat
