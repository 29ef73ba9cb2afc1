// The flags of `exec`.
#include "frontends/cli/program/declarations.hpp"
#include "frontends/cli/program/shared_flags.hpp"
#include "util/fail.hpp"

namespace preheat::cli {

void declare_exec(CommandLine& line) {
  Command& command = line.add_command("exec", "Run a program that uses NVRTC, with its compiles served by preheat",
                                      "preheat exec --summary -- python train.py");
  CLI::App& parser = command.parser;
  auto& with_summary = command.make_variable<bool>();
  parser.add_flag("--summary", with_summary, "At the end, say what was compiled, found and passed through");
  parser.footer("The program follows --. Its exit status becomes this command's.\n\n" + parser.get_footer());
  // If "--" is forgotten, CLI11 then stops at the program's name, and does not read the program's flags as ours.
  parser.prefix_command();
  command.takes_trailing_words = true;
  command.after_parsing = [&] {
    const std::vector<std::string> stray = parser.get_parent()->remaining(true);
    if (!stray.empty()) reject("expected -- ahead of the command, and found '{}'", stray.front());
    check_has_program(command.common);
  };
  command.action = [&] { return exec(command.common, with_summary); };
}

}  // namespace preheat::cli
