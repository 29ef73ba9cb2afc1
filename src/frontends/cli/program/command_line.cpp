#include "frontends/cli/program/command_line.hpp"

#include <algorithm>

#include "cuda/toolchain/target.hpp"
#include "frontends/cli/report.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {

CommandLine::CommandLine() : app_("Compile and launch CUDA C++ at run time, without the wait.", "preheat") {
  app_.require_subcommand(0, 1);
  app_.set_version_flag("--version", "preheat " PREHEAT_VERSION);
  add_json_flag(app_);
  app_.footer(
      "Example:\n  preheat compile merge_sort.cu --kernel 'merge_sort<float, 4>' --arch sm_90 -o sort.cubin\n\n"
      "Exit status: 0 done, 1 the work failed or was rejected, 2 wrong usage.");
}

Command& CommandLine::add_command(const char* name, const char* help, const std::string& example, CLI::App* group) {
  CLI::App& parser = *(group != nullptr ? *group : app_).add_subcommand(name, help);
  Command& command = commands_.emplace_back(parser, common_);
  parser.footer("Example:\n  " + example);
  parser.callback([this, &command] { chosen_ = &command; });
  add_json_flag(parser);
  return command;
}

CLI::App& CommandLine::add_group(const char* name, const char* help, const std::string& example) {
  CLI::App& group = *app_.add_subcommand(name, help);
  group.footer("Example:\n  " + example)->require_subcommand(0, 1);
  add_json_flag(group);
  return group;
}

int CommandLine::execute(std::vector<std::string> words) {
  // What follows "--" is for the compiler, or is the program to run. CLI11 never sees it.
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) common_.pattern.options.flags.assign(dashes + 1, words.end());
  words.erase(dashes, words.end());
  // Parsing may fail before it reaches --json, and that error must be JSON too.
  const Report report(std::ranges::count(words, "--json") != 0);
  try {
    parse(std::move(words));
  } catch (const CLI::Success& help_or_version) {
    return app_.exit(help_or_version);
  } catch (const std::runtime_error& error) {
    report.failure(
        {}, Error(ErrorKind::invalid_argument, fmt::format("{}; see `preheat {}--help`", error.what(), chosen_path())));
    return exit_usage;
  }
  try {
    const int status = chosen_->action();
    finish_output();
    return status;
  } catch (const Error& error) {
    report.failure({common_.file}, error);
  } catch (const std::exception& error) {
    report.failure({common_.file}, Error(ErrorKind::system, error.what()));
  }
  return exit_failed;
}

void CommandLine::add_json_flag(CLI::App& parser) {
  parser.add_flag("--json", common_.json, "Print each result as one line of JSON");
}

void CommandLine::parse(std::vector<std::string> words) {
  for (const Command& command : commands_) {
    if (command.before_parsing) command.before_parsing(words);
  }
  std::ranges::reverse(words);  // CLI11 takes the words from the back.
  app_.parse(std::move(words));
  if (chosen_ == nullptr) reject_missing_command();

  if (!common_.emit_given) infer_emit(common_.pattern, common_.output);
  // A fatbin is for the targets of every --arch. For any other output the last --arch counts.
  if (common_.pattern.emit == Emit::fatbin)
    common_.pattern.options.arch = format_targets(parse_targets(common_.all_targets));

  if (!chosen_->takes_trailing_words && !common_.pattern.options.flags.empty())
    reject("{} takes no flags for the compiler", app_.get_subcommands().front()->get_name());
  if (common_.output == "-" && common_.json) reject("-o - and --json would both write to standard output");
  if (chosen_->after_parsing) chosen_->after_parsing();
}

void CommandLine::reject_missing_command() {
  CLI::App& group = app_.get_subcommands().empty() ? app_ : *app_.get_subcommands().front();
  std::vector<std::string> names;
  // With a filter, even an empty one, CLI11 gives the subcommands that were declared and not those that were parsed.
  for (const CLI::App* command : group.get_subcommands({})) names.push_back(command->get_name());
  reject("expected a command: {}", join(names, ", "));
}

std::string CommandLine::chosen_path() const {
  std::string path;
  for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
    app = app->get_subcommands().front();
    path += app->get_name() + " ";
  }
  return path;
}

}  // namespace preheat::cli
