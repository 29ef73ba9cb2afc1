// The flags of the commands that make code or show it: `compile`, `build`, `link`, `inspect` and `precompile`.
#include "compile/request/request.hpp"
#include "frontends/cli/program/declarations.hpp"
#include "frontends/cli/program/shared_flags.hpp"

namespace preheat::cli {

void declare_compile(CommandLine& line) {
  Command& command = line.add_command(
      "compile", "Compile one source",
      "preheat compile merge_sort.cu --kernel 'merge_sort<float, 4>' --arch sm_90 -o sort.cubin -- -lineinfo");
  add_source(command);
  add_link_inputs(command);
  add_facts_and_kernels(command);
  add_output(command);
  add_emit(command);
  add_compile_flags(command);
  command.action = [&] { return compile(command.common); };
}

void declare_build(CommandLine& line) {
  Command& command = line.add_command(
      "build", "Compile many requests in parallel",
      "preheat build jobs.jsonl -j 8 --arch sm_90\n\nEach line of the file is a job. All but \"file\" is optional, "
      "and paths are relative to the jobs file:\n"
      R"(  {"file": "scan.cu", "kernels": ["scan"], "defines": {"N": 4}, "include_dirs": ["include"], "arch": "sm_90", "emit": "cubin", "output": "scan.cubin"})");
  add_jobs_file(command);
  add_compile_flags(command);
  command.action = [&] { return build(command.common); };
}

void declare_link(CommandLine& line) {
  Command& command = line.add_command("link", "Link sources and compiled code, optimising across them",
                                      "preheat link kernel.cu sort.ltoir --arch sm_90 -o kernel.cubin\n"
                                      "  preheat link kernel.cu sort.ltoir --arch sm_90 --emit ptx -o -");
  CommonFlags& common = command.common;
  auto& without_lto = command.make_variable<bool>();
  command.parser.add_option("INPUT", common.inputs, "CUDA C++, LTO-IR, PTX, cubins, fatbins, objects and archives")
      ->required();
  add_facts_and_kernels(command, "A kernel of the first source, or with no source of any input; may be repeated");
  add_output(command);
  add_emit(command, "cubin|ptx|fatbin", "A cubin, the link-time-optimised PTX, or a fatbin for several targets");
  command.parser.add_flag("--no-lto,!--lto", without_lto, "Compile the sources to relocatable cubins, not to LTO-IR");
  add_target(command);
  add_language_flags(command);
  add_settings(command);
  add_backend_flags(command);
  command.action = [&] {
    common.pattern.options.lto = !without_lto;
    return link(common);
  };
}

void declare_inspect(CommandLine& line) {
  Command& command = line.add_command("inspect", "Show the kernels of a file, with their parameters and resources",
                                      "preheat inspect sort.cubin --sass");
  auto& with_sass = command.make_variable<bool>();
  command.parser
      .add_option("FILE", command.common.file, "A cubin, PTX, LTO-IR, fatbin, object, archive, library or source")
      ->required();
  add_link_inputs(command);
  add_facts_and_kernels(command, "If the file is a source, it is compiled first: a kernel to instantiate");
  command.parser.add_flag("--sass", with_sass, "Disassemble it too, with nvdisasm");
  add_emit(command);
  add_compile_flags(command);
  command.action = [&] { return inspect(command.common, with_sass); };
}

void declare_precompile(CommandLine& line) {
  Command& command =
      line.add_command("precompile", "Precompile a source's headers, for later compiles with the same flags",
                       "preheat precompile merge_sort.cu --arch sm_90");
  add_source(command);
  add_emit(command);
  add_compile_flags(command);
  command.action = [&] { return precompile(command.common); };
}

}  // namespace preheat::cli
