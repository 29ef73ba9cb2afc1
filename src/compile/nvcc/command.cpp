#include "compile/nvcc/command.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/request/flags.hpp"
#include "compile/request/request.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// nvcc puts the file's name into the symbols of internal linkage, so the source keeps its own if that is safe: a shell
/// must pass it unchanged, and an #include of that name must not find the copy.
std::string unit_stem(const Request& request) {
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
  // LTO-IR is opaque, so the PTX is made too, for the answers about kernels and facts.
  if (request.emit == Emit::ltoir) code = fmt::format("[lto_{},{}]", target.real().substr(3), from);
  return fmt::format("--generate-code=arch={},code={}", from, code);
}

/// Whether a flag is one that the command has taken care of in another way, or that means nothing to nvcc.
bool is_left_out(const Flag& flag, Emit emit) {
  const bool says_code = flag.is("--generate-code") || flag.is("--dlink-time-opt") || flag.is("--lto");
  return flag.has(trait::build_step) || flag.is("--compiler-bindir") || (says_code && emit != Emit::library) ||
         (flag.has(trait::nvrtc_only) && !flag.has(trait::changes_code));
}

}  // namespace

NvccCommand::NvccCommand(const Request& request, const NvccTools& tools) {
  const Options& options = request.options;
  const std::string stem = unit_stem(request);
  const std::vector<Flag> flags = parse_flags(options.flags);
  const Flag* keep_dir = find_flag(flags, "--keep-dir");
  const fs::path kept = keep_dir != nullptr ? request.directory / keep_dir->value / stem : fs::path(stem);
  unit = fmt::format("unit/{}.cu", stem);
  result = request.emit == Emit::ltoir ? kept.native() + ".ltoir" : "output";
  ptx = request.emit == Emit::ptx ? "output" : kept.native() + ".ptx";

  aliases.push_back({"source", fs::path(request.name).parent_path()});
  // -imacros is read ahead of the cuda_runtime.h that nvcc includes, just as a -D would be.
  words = {tools.nvcc,
           unit,
           "-o",
           "output",
           "-keep",
           "-ccbin",
           tools.host_compiler,
           fmt::format("-std=c++{}", options.std),
           "-Imemory",
           fmt::format("-Xcompiler=-imacros,{},-iquote,memory,-iquote,links/source", macros_file),
           gencode_for(request)};
  for (const fs::path& folder : options.include_dirs) words.push_back("-I" + alias(folder, true));
  const auto add_if = [&](bool wanted, std::initializer_list<std::string> more) {
    if (wanted) words.insert(words.end(), more);
  };
  add_if(request.emit == Emit::cubin, {"-cubin"});
  add_if(request.emit == Emit::ptx, {"-ptx"});
  add_if(request.emit == Emit::ltoir, {"-fatbin", "-rdc=true"});
  // Symbols of internal linkage hold a hash of the source's path. That of the scratch folder would differ each time.
  add_if(request.emit != Emit::library,
         {fmt::format("-Xcicc=--orig_src_path_name=/{}/{}", seed_of(request), unit.native())});
  // nvcc's own -MD would preprocess the source once more, for the host, which only a library needs.
  add_if(request.emit != Emit::library, {fmt::format("-Xcompiler=-MD,-MF,{}", headers_list)});
  add_if(request.emit == Emit::library, {"-MD", "-MF", headers_list, "-shared", "-Xcompiler=-fPIC", "-Ltoolkit/lib",
                                         fmt::format("-Xlinker=--dependency-file={}", linked_list)});
  // Without its local symbols, which are named after nvcc's process, equal requests give equal bytes.
  add_if(request.emit == Emit::library && !options.debug, {"-O2", "-Xlinker=-s"});
  add_if(options.debug, {"-g", "-G"});
  add_if(options.line_info && !options.debug, {"-lineinfo"});
  add_if(options.fast_math, {"--use_fast_math"});
  add_if(options.relocatable, {"-rdc=true"});
  if (options.max_registers) words.push_back(fmt::format("--maxrregcount={}", *options.max_registers));
  add_flags(request);
  // Last of all, so that a project's own copy is found first, also by -isystem.
  if (!tools.cutlass_headers.empty()) {
    aliases.push_back({"cutlass", tools.cutlass_headers});
    words.emplace_back("-isystem=links/cutlass");
  }
}

std::string NvccCommand::alias(const fs::path& folder, bool searched) {
  return "links/" + aliases.emplace_back(Alias{fmt::format("I{}", aliases.size() - 1), folder, searched}).name;
}

void NvccCommand::add_flags(const Request& request) {
  const std::vector<Flag> flags = parse_flags(request.options.flags);
  for (const Flag& flag : flags) {
    if (is_left_out(flag, request.emit)) continue;
    if (flag.is("--device-c") || flag.is("--device-w")) {
      words.push_back(fmt::format("-rdc={}", flag.is("--device-c")));
    } else if (flag.has(trait::path)) {
      for (const fs::path path : flag.items()) {
        // A file that is not there may yet be found on the include path.
        std::string found = path;
        if (is_folder(request.directory / path)) found = alias(path, flag.is("--system-include"));
        if (is_file(request.directory / path)) found = alias(path.parent_path(), false) / path.filename();
        words.push_back(fmt::format("{}={}", flag.spec->name, found));
      }
    } else {
      words.insert(words.end(), flag.words.begin(), flag.words.end());
    }
  }
  // The host compiler gets its flags as they are, and would find nothing by a relative folder in the scratch folder.
  for (const Flag& flag : host_compiler_flags(flags)) {
    if (flag.has(trait::path) && fs::path(flag.value).is_relative() && is_folder(request.directory / flag.value))
      words.push_back(fmt::format("-Xcompiler={},{}", flag.spec->short_name, alias(flag.value, true)));
  }
}

}  // namespace preheat
