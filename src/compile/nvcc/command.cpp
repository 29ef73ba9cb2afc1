#include "compile/nvcc/command.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/request/flags.hpp"
#include "compile/request/request.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Returns the name, without ".cu", of the source's copy. nvcc puts the file's name into symbols of internal linkage,
/// so the source keeps its own name if that is safe: a shell must pass it unchanged, and an #include of that name must
/// not find the copy.
std::string source_file_stem(const Request& request) {
  const fs::path name = fs::path(request.name).filename();
  const std::string stem = name.stem();
  const bool plain = !stem.empty() && stem[0] != '-' &&
                     std::ranges::all_of(stem, [](char c) { return c == '-' || (c > '$' && is_identifier_part(c)); });
  return plain && !contains(request.source, stem + ".cu\"") ? stem : "__unit";
}

std::string gencode_for(const Request& request) {
  const Target target = Target::parse(request.options.arch);
  const std::string from = virtual_target(request.options, target).virtual_name();
  std::string code = request.emit == Emit::ptx ? from : target.real();
  // Kernels' symbols and facts cannot be read from LTO-IR, so PTX is made beside it.
  if (request.emit == Emit::ltoir) code = fmt::format("[lto_{},{}]", target.real().substr(3), from);
  return fmt::format("--generate-code=arch={},code={}", from, code);
}

/// Returns whether a flag must not be passed on, because the command expresses it another way or it means nothing to
/// nvcc.
bool is_left_out(const Flag& flag, Emit emit) {
  const bool selects_code = flag.is("--generate-code") || flag.is("--dlink-time-opt") || flag.is("--lto");
  return flag.has(trait::build_step) || flag.is("--compiler-bindir") || (selects_code && emit != Emit::library) ||
         (flag.has(trait::nvrtc_only) && !flag.has(trait::changes_code));
}

}  // namespace

NvccCommand::NvccCommand(const Request& request, const NvccTools& tools) {
  const Options& options = request.options;
  const std::string stem = source_file_stem(request);
  const std::vector<Flag> flags = parse_flags(options.flags);
  const Flag* keep_dir = find_flag(flags, "--keep-dir");
  const fs::path kept = keep_dir != nullptr ? request.directory / keep_dir->value / stem : fs::path(stem);
  source_file = fmt::format("unit/{}.cu", stem);
  result = request.emit == Emit::ltoir ? kept.native() + ".ltoir" : "output";
  ptx = request.emit == Emit::ptx ? "output" : kept.native() + ".ptx";

  links.push_back({"source", fs::path(request.name).parent_path()});
  // -imacros is read ahead of the cuda_runtime.h that nvcc includes, just as a -D would be.
  arguments = {tools.nvcc,
               source_file,
               "-o",
               "output",
               "-keep",
               "-ccbin",
               tools.host_compiler,
               fmt::format("-std=c++{}", options.std),
               "-Imemory",
               fmt::format("-Xcompiler=-imacros,{},-iquote,memory,-iquote,links/source", macros_file),
               gencode_for(request)};
  for (const fs::path& folder : options.include_dirs) arguments.push_back("-I" + add_link(folder, true));
  const auto add_if = [&](bool wanted, std::initializer_list<std::string> more) {
    if (wanted) arguments.insert(arguments.end(), more);
  };
  add_if(request.emit == Emit::cubin, {"-cubin"});
  add_if(request.emit == Emit::ptx, {"-ptx"});
  add_if(request.emit == Emit::ltoir, {"-fatbin", "-rdc=true"});
  // Symbols of internal linkage hold a hash of the source's path. The real path differs with each scratch directory,
  // so the device compiler is given one that depends only on the request.
  add_if(request.emit != Emit::library,
         {fmt::format("-Xcicc=--orig_src_path_name=/{}/{}", seed_of(request), source_file.native())});
  // nvcc's own -MD preprocesses the source once more, for the host, which only a library needs. Other builds get the
  // dependency file from the host preprocessor's pass over the device code.
  add_if(request.emit != Emit::library, {fmt::format("-Xcompiler=-MD,-MF,{}", headers_depfile)});
  add_if(request.emit == Emit::library, {"-MD", "-MF", headers_depfile, "-shared", "-Xcompiler=-fPIC", "-Ltoolkit/lib",
                                         fmt::format("-Xlinker=--dependency-file={}", linker_depfile)});
  // A library's local symbols contain nvcc's process ID, so stripping them makes equal requests give equal bytes.
  add_if(request.emit == Emit::library && !options.debug, {"-O2", "-Xlinker=-s"});
  add_if(options.debug, {"-g", "-G"});
  add_if(options.line_info && !options.debug, {"-lineinfo"});
  add_if(options.fast_math, {"--use_fast_math"});
  add_if(options.relocatable, {"-rdc=true"});
  if (options.max_registers) arguments.push_back(fmt::format("--maxrregcount={}", *options.max_registers));
  add_flags(request);
  // CUTLASS comes last, so that a project's own copy is found first even if it is given with -isystem.
  if (!tools.cutlass_headers.empty()) {
    links.push_back({"cutlass", tools.cutlass_headers});
    arguments.emplace_back("-isystem=links/cutlass");
  }
}

std::string NvccCommand::add_link(const fs::path& folder, bool searched) {
  return "links/" + links.emplace_back(DirectoryLink{fmt::format("I{}", links.size() - 1), folder, searched}).name;
}

void NvccCommand::add_flags(const Request& request) {
  const std::vector<Flag> flags = parse_flags(request.options.flags);
  for (const Flag& flag : flags) {
    if (is_left_out(flag, request.emit)) continue;
    if (flag.is("--device-c") || flag.is("--device-w")) {
      arguments.push_back(fmt::format("-rdc={}", flag.is("--device-c")));
    } else if (flag.has(trait::path)) {
      for (const fs::path path : flag.items()) {
        // A path that does not exist is passed on unchanged, since it may be found on the include path.
        std::string found = path;
        if (is_folder(request.directory / path)) found = add_link(path, flag.is("--system-include"));
        if (is_file(request.directory / path)) found = add_link(path.parent_path(), false) / path.filename();
        arguments.push_back(fmt::format("{}={}", flag.spec->name, found));
      }
    } else {
      arguments.insert(arguments.end(), flag.words.begin(), flag.words.end());
    }
  }
  // -Xcompiler flags are passed on unchanged, so a relative directory in one would be looked for in the scratch
  // directory. Each such flag is therefore repeated with a link.
  for (const Flag& flag : host_compiler_flags(flags)) {
    if (flag.has(trait::path) && fs::path(flag.value).is_relative() && is_folder(request.directory / flag.value))
      arguments.push_back(fmt::format("-Xcompiler={},{}", flag.spec->short_name, add_link(flag.value, true)));
  }
}

}  // namespace preheat
