// The frame that subcommands are declared in: it parses the words, picks a subcommand, runs it and reports its failure.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "frontends/cli/commands.hpp"

namespace preheat::cli {

/// The value of a flag, as the user typed it.
using Text = const std::string&;

/// One subcommand, such as `compile` or `pack merge`. Its `declare_` function adds the flags and sets the callbacks.
class Command {
 public:
  Command(CLI::App& own_parser, CommonFlags& shared) : parser(own_parser), common(shared) {}

  /// Adds a flag that takes one value and may be repeated. `take` gets each value, and throws to reject it.
  CLI::Option* add(const char* names, const char* value, const char* help, const std::function<void(Text)>& take) {
    return parser.add_option(names)->description(help)->type_name(value)->expected(1)->take_all()->each(take);
  }

  /// Returns a new variable for flags to be parsed into. It lives as long as the command, so callbacks may refer to it.
  template <class T>
  T& make_variable() {
    return *static_cast<T*>(variables_.emplace_back(std::make_shared<T>()).get());
  }

  CLI::App& parser;
  CommonFlags& common;
  bool takes_trailing_words = false;  ///< Whether words may follow "--": a compiler's flags, or a program to run.

  /// May edit the words ahead of CLI11. No subcommand has been chosen by then, so this is called for every command.
  std::function<void(std::vector<std::string>&)> before_parsing;
  /// Checks what CLI11 cannot, such as a pair of flags. What it throws is wrong usage, with exit status 2.
  std::function<void()> after_parsing;
  /// Does the work, and returns the exit status. What it throws is a failure, with exit status 1.
  std::function<int()> action;

 private:
  std::vector<std::shared_ptr<void>> variables_;
};

/// The whole `preheat` command. CLI11's callbacks refer to its members, so it stays where it is made.
class CommandLine {
 public:
  CommandLine();

  /// Adds a subcommand, at the top or in a `group`. Its help ends with the `example`.
  Command& add_command(const char* name, const char* help, const std::string& example, CLI::App* group = nullptr);
  /// Adds a word such as `cache`, which does nothing by itself and has subcommands of its own.
  CLI::App& add_group(const char* name, const char* help, const std::string& example);

  /// Parses the words after the program's name, runs the subcommand that they choose, and returns the exit status.
  int execute(std::vector<std::string> words);

 private:
  void add_json_flag(CLI::App& parser);
  void parse(std::vector<std::string> words);
  [[noreturn]] void reject_missing_command();
  /// Returns the subcommands that were recognised, each followed by a space, such as "pack build ".
  [[nodiscard]] std::string chosen_path() const;

  CLI::App app_;
  CommonFlags common_;
  std::deque<Command> commands_;  // A deque never moves its elements.
  const Command* chosen_ = nullptr;
};

}  // namespace preheat::cli
