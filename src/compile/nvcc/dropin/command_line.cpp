#include "compile/nvcc/dropin/command_line.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "compile/nvcc/steps/process.hpp"
#include "cuda/toolchain/toolchain.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// With these, nvcc does something between its steps that --dryrun does not print.
constexpr std::array options_for_nvcc_itself{"--verbose",
                                             "--time",
                                             "--fdevice-time-trace",
                                             "--fdevice-syntax-only",
                                             "--objdir-as-tempdir",
                                             "--input-drive-prefix",
                                             "--dependency-drive-prefix",
                                             "--drive-prefix",
                                             "--host-linker-script",
                                             "--augment-host-linker-script",
                                             "--relocatable-link"};

/// These pass flags on to NVIDIA's tools, some of which name files.
constexpr std::array options_for_tools{"--ptxas-options", "--cicc-options", "--cudafe-options", "--fatbin-options"};

/// A flag for one of those tools that holds any of these is taken to have it read or write a file.
constexpr std::array signs_of_files{"file",  "optf",   "time",  "dump", "keep", "controls",
                                    "xref",  "output", "list",  "pch",  "dir",  "preinclude",
                                    "image", "create", "embed", "/",    "@",    "."};

/// Each of these makes nvcc stop at one file for each source, with this extension.
constexpr std::array<std::pair<const char*, const char*>, 7> nvcc_phases{{{"--compile", ".o"},
                                                                          {"--device-c", ".o"},
                                                                          {"--device-w", ".o"},
                                                                          {"--cubin", ".cubin"},
                                                                          {"--ptx", ".ptx"},
                                                                          {"--fatbin", ".fatbin"},
                                                                          {"--ltoir", ".ltoir"}}};

/// Returns whether a flag of GCC's is known to have it read only headers, and write only its output.
bool is_usual_host_flag(std::string_view word) {
  return starts_with_any(word, {"-W", "-w", "-O", "-f", "-m", "-g", "-std=", "-pthread", "-pipe", "-pedantic",
                                "-shared", "-rdynamic", "-L", "-l", "-nostdinc"}) &&
         !starts_with_any(word, {"-Wa,",
                                 "-wrapper",
                                 "-fdump",
                                 "-fplugin",
                                 "-fprofile",
                                 "-fauto-profile",
                                 "-ftest-cov",
                                 "-fbranch-prob",
                                 "-ftime-",
                                 "-fmem-",
                                 "-fopt-info",
                                 "-fsave-",
                                 "-fstack-usage",
                                 "-fcallgraph",
                                 "-fmodule",
                                 "-fpch",
                                 "-fpreprocessed",
                                 "-fdirectives",
                                 "-fsyntax-only",
                                 "-flto",
                                 "-fcompare-debug",
                                 "-fdiagnostics-format",
                                 "-finput-charset",
                                 "-gsplit"});
}

/// A path such as /dev/stdin would name another file in each step, since the steps have descriptors of their own.
void refuse_descriptor(const fs::path& directory, const Flag& flag) {
  const std::string path = (directory / (flag.spec == nullptr ? flag.words.front() : flag.value)).lexically_normal();
  if (path.starts_with("/proc/") || (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")))
    reject("it names a device or a descriptor");
}

}  // namespace

bool is_elf_file(const fs::path& path) {
  return read_part(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)), 0, 4) == "\177ELF";
}

std::string DependencyFile::format(const std::vector<std::string>& files) const {
  std::string rule = target + " : ";
  std::string phony_targets;
  for (const std::string& file : files) {
    std::string escaped;
    for (const char c : file) escaped.append(c == ' ' ? "\\" : "").push_back(c);
    const bool is_source = &file == files.data();
    rule.append(is_source ? "" : " \\\n    ").append(escaped);
    if (has_phony_targets && !is_source) phony_targets.append("\n").append(escaped).append(":\n");
  }
  return rule + '\n' + phony_targets;
}

NvccCommandLine::NvccCommandLine(fs::path nvcc_path, std::vector<std::string> words, std::vector<std::string> variables,
                                 fs::path working_directory)
    : nvcc(std::move(nvcc_path)),
      arguments(std::move(words)),
      environment(std::move(variables)),
      directory(std::move(working_directory)) {
  try {
    add_flags(split_command_line(variable_in(environment, "NVCC_PREPEND_FLAGS")), 0);
    add_flags(arguments, 0);
    add_flags(split_command_line(variable_in(environment, "NVCC_APPEND_FLAGS")), 0);
    for (const Flag& flag : flags) judge(flag);
    const Flag* language = find_flag(flags, "--x");
    if (std::ranges::none_of(sources, [&](const std::string& source) {
          return language != nullptr ? language->value == "cu" : source.ends_with(".cu");
        }))
      reject("it compiles no CUDA source");
    for (const char* name : {"DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"}) {
      if (!variable_in(environment, name).empty()) reject("{} is set", name);
    }
    judge_host_flags();
    find_output();
    find_tools();
  } catch (const Error& error) {
    plain_reason = error.message();
  }
}

void NvccCommandLine::add_flags(const std::vector<std::string>& words, int depth) {
  for (Flag& flag : parse_flags(words)) {
    if (!flag.is("--options-file")) {
      flags.push_back(std::move(flag));
      continue;
    }
    for (const std::string& name : flag.items()) {
      if (depth > 8 || !is_file(directory / name)) reject("a file of options cannot be read");
      const std::string text = read_file(directory / name, limits::source_bytes);
      // nvcc has rules of its own for these, so two files that are split alike here may mean different things to it.
      if (text.find_first_of("\\'#") != nowhere) flags.push_back({flag.spec, text, {"--options-file", text}});
      add_flags(split_command_line(text), depth + 1);
    }
  }
}

void NvccCommandLine::judge(const Flag& flag) {
  const std::string& word = flag.words.front();
  const auto is_any_of = [&](const auto& names) {
    return std::ranges::any_of(names, [&](const char* name) { return flag.is(name); });
  };
  if (flag.has(trait::unsupported_output) || is_any_of(options_for_nvcc_itself)) reject("it has {}", flag.spelling());
  if (flag.lacks_value() || (!flag.is("--options-file") && contains(flag.value + word, "\n")))
    reject("a flag is malformed");
  refuse_descriptor(directory, flag);
  if (flag.spec == nullptr && !word.starts_with('-')) {
    if (!is_file(directory / word)) reject("an input is not a file");
    sources.push_back(word);
  } else if (flag.spec == nullptr && !forwards_unknown_flags(flags)) {
    reject("it has a flag that preheat does not know");
  }
  keeps_files = keeps_files || flag.is("--keep") || flag.is("--save-temps");
  may_make_lto_ir =
      may_make_lto_ir || flag.is("--dlink-time-opt") || contains(word, "lto") || contains(flag.value, "lto_");
  has_debug_information = has_debug_information || flag.has(trait::line_tables);
  has_device_lines = has_device_lines || (flag.has(trait::line_tables) && !flag.is("--debug")) ||
                     (is_any_of(options_for_tools) && contains(flag.value, "line"));
  if (flag.has(trait::no_cache) || flag.is("--output-directory") || flag.is("--libdevice-directory"))
    uncacheable_reason = fmt::format("it has {}", flag.spelling());
  if (flag.is("--gpu-architecture") && flag.value == "native") uncacheable_reason = "its target is this machine's GPU";
  for (const char* sign : signs_of_files) {
    if (is_any_of(options_for_tools) && contains(flag.value, sign))
      uncacheable_reason = fmt::format("{} may name a file", flag.spelling());
  }
}

void NvccCommandLine::judge_host_flags() {
  for (const Flag& flag : host_compiler_flags(flags)) {
    const std::string& word = flag.words.front();
    // Among the words that nvcc does not know, and so may forward, are its own inputs.
    if (flag.spec != nullptr || std::ranges::count(sources, word) != 0) continue;
    if (word.ends_with("=native")) uncacheable_reason = "its target is this machine's processor";
    has_debug_information = has_debug_information || word.starts_with("-g") || word.starts_with("-fsanitize");
    maps_paths = maps_paths || starts_with_any(word, {"-ffile-prefix-map", "-fmacro-prefix-map"});
    if (is_usual_host_flag(word)) continue;
    has_unusual_host_flag = true;
    uncacheable_reason = fmt::format("the host compiler is given {}", word);
  }
}

void NvccCommandLine::find_output() {
  const auto value = [&](const char* name) {
    const Flag* flag = find_flag(flags, name);
    return flag != nullptr ? flag->value : "";
  };
  const auto has = [&](const char* name) { return find_flag(flags, name) != nullptr; };
  // nvcc warns of a repeated flag, and the key leaves these out.
  for (const char* name : {"--output-file", "--dependency-output", "--dependency-target-name"}) {
    if (std::ranges::count_if(flags, [&](const Flag& flag) { return flag.is(name); }) > 1)
      reject("it repeats {}", name);
  }
  const auto* const phase = std::ranges::find_if(nvcc_phases, [&](const auto& it) { return has(it.first); });
  if (phase == nvcc_phases.end()) uncacheable_reason = "it links";
  if (sources.size() != 1) uncacheable_reason = "it has several inputs";
  const std::string stem = fs::path(sources.front()).stem();
  output = value("--output-file");
  if (output.empty() && uncacheable_reason.empty()) output = stem + phase->second;
  std::error_code ignored;
  if (!output.empty() && (output == "-" || !is_folder((directory / output).parent_path()) ||
                          (fs::exists(directory / output, ignored) && !is_file(directory / output)) ||
                          fs::equivalent(directory / output, directory / sources.front(), ignored)))
    reject("its output is not a new regular file");

  const bool with_system = has("--generate-dependencies-with-compile");
  const bool without_system = has("--generate-nonsystem-dependencies-with-compile");
  if (!with_system && !without_system) {
    if (has("--dependency-output")) reject("it has -MF without -MD");
    return;
  }
  if (with_system == without_system || sources.size() != 1 || has("--output-directory"))
    reject("only nvcc knows the target of its dependency file");
  const std::string object = has("--output-file") ? output : stem + ".o";
  if (!has("--dependency-output") && fs::path(object).filename().native().starts_with('.'))
    reject("only nvcc knows the name of its dependency file");
  dependency_file = {
      has("--dependency-output") ? value("--dependency-output") : fs::path(object).replace_extension(".d").native(),
      has("--dependency-target-name") ? value("--dependency-target-name") : object, with_system,
      has("--generate-dependency-targets")};
  if (!is_folder((directory / dependency_file->path).parent_path())) reject("its dependency file has no directory");
}

void NvccCommandLine::find_tools() {
  std::error_code ignored;
  real_nvcc = fs::canonical(directory / nvcc, ignored);
  if (real_nvcc.empty()) reject("there is no {}", nvcc.native());

  const Flag* flag = find_flag(flags, "--compiler-bindir");
  std::string name = flag != nullptr ? flag->value : variable_in(environment, "NVCC_CCBIN");
  if (name.empty()) name = "gcc";
  if (is_folder(directory / name)) name += "/gcc";
  const std::string path = fmt::format("{}:{}", real_nvcc.parent_path().native(), variable_in(environment, "PATH"));
  host_compiler = fs::canonical(find_program(contains(name, "/") ? (directory / name).native() : name, path), ignored);
  const std::string file = host_compiler.filename();
  // ccache's settings can make it run any compiler.
  if (file == "ccache") reject("the host compiler is a link to ccache; name the real one in NVCC_CCBIN");
  const bool is_gcc =
      (contains(file, "gcc") || contains(file, "g++") || contains(file, "c++")) && !contains(file, "clang");
  if (!is_gcc || !is_elf_file(host_compiler)) reject("the host compiler is not GCC");
}

std::string NvccCommandLine::toolchain_id() const {
  const fs::path bin = real_nvcc.parent_path();
  return build_id_of({real_nvcc, bin / "nvcc.profile", bin / "cudafe++", bin / "ptxas", bin / "fatbinary",
                      toolkit() / "nvvm/bin/cicc", host_compiler});
}

}  // namespace preheat
