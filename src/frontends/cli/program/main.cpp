// The `preheat` command. This folder declares each subcommand's flags and help, and the folder above does the work.
// Every file here includes CLI11, which is slow to compile, so the build makes one translation unit of them.
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "frontends/cli/program/command_line.hpp"
#include "frontends/cli/program/declarations.hpp"
#include "frontends/nvcc/drop_in.hpp"

namespace {

/// A build may give its launcher any program in nvcc's place, such as Kokkos's nvcc_wrapper or clang++.
bool is_compiler(const std::string& word) {
  return word == "nvcc" || word.ends_with("/nvcc") ||
         (word.find('/') != std::string::npos && preheat::is_file(word) && ::access(word.c_str(), X_OK) == 0);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace preheat::cli;
  // A file-size limit is then a write error, which is reported. Unlike SIG_IGN, a handler is not inherited by a command
  // that we run, so that command starts with the disposition that we were given.
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) std::signal(SIGXFSZ, SIG_IGN);
  try {
    // A launcher is given the compiler's path. All that follows is nvcc's, and a hit should not wait for CLI11's
    // set-up.
    if (const std::string first = argc > 1 ? argv[1] : ""; is_compiler(first))
      return preheat::run_as_nvcc(first == "nvcc" ? "" : first, {argv + 2, argv + argc});
    CommandLine line;
    // `preheat --help` lists the subcommands in this order.
    for (const auto declare : {declare_exec, declare_nvcc, declare_compile, declare_build, declare_run, declare_link,
                               declare_inspect, declare_coop, declare_fuse, declare_op, declare_precompile,
                               declare_explain, declare_cache, declare_server, declare_pack, declare_doctor}) {
      declare(line);
    }
    return line.execute({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "preheat: %s\n", error.what());
    return exit_failed;
  }
}
