// The options of nvcc 12 and 13 and of NVRTC 12.0 to 13.5. Each row has the long name, the short name, what the option
// takes, its traits, and its spelling for nvJitLink (see `OptionSpec`). To support a new option, add a row.
//
// A test checks that the installed nvcc has no option that is missing here, and that NVRTC does reject those that are
// marked `nvcc_only`.
#include <array>

#include "cuda/toolchain/options.hpp"

namespace preheat {
namespace {

constexpr auto make_option_table() {
  using enum Takes;
  using namespace trait;  // NOLINT(google-build-using-namespace)
  // These are shorthands for common sets of traits. An option that is only `host` has no effect on device code.
  constexpr unsigned host = nvcc_only;
  constexpr unsigned needs_nvcc = nvcc_only | changes_code;
  constexpr unsigned own_pch = nvrtc_only | no_pch | no_cache;
  return std::to_array<OptionSpec>({
      // Which step to stop at, and where the results go.
      {"--cubin", "-cubin", nothing, host | build_step},
      {"--fatbin", "-fatbin", nothing, host | build_step},
      {"--ptx", "-ptx", nothing, host | build_step},
      {"--ltoir", "-ltoir", nothing, host | build_step},
      {"--compile", "-c", nothing, host | build_step},
      {"--link", "-link", nothing, host | build_step},
      {"--shared", "-shared", nothing, host | build_step},
      {"--x", "-x", value, host | build_step},
      {"--device-c", "-dc", nothing, changes_code},
      {"--device-w", "-dw", nothing, changes_code},
      {"--output-file", "-o", value, host | build_step | ignored_output},
      {"--output-directory", "-odir", value, host | build_step | ignored_output},
      {"--generate-dependencies-with-compile", "-MD", nothing, host | build_step | ignored_output},
      {"--generate-nonsystem-dependencies-with-compile", "-MMD", nothing, host | build_step | ignored_output},
      {"--dependency-output", "-MF", value, host | build_step | ignored_output},
      {"--generate-dependency-targets", "-MP", nothing, host | build_step},
      {"--dependency-target-name", "-MT", value, host | build_step},
      {"--optix-ir", "-optix-ir", nothing, unsupported_output},
      {"--cuda", "-cuda", nothing, host | unsupported_output},
      {"--preprocess", "-E", nothing, host | unsupported_output},
      {"--generate-dependencies", "-M", nothing, host | unsupported_output},
      {"--generate-nonsystem-dependencies", "-MM", nothing, host | unsupported_output},
      {"--device-link", "-dlink", nothing, host | unsupported_output},
      {"--lib", "-lib", nothing, host | unsupported_output},
      {"--run", "-run", nothing, host | unsupported_output},
      {"--dryrun", "-dryrun", nothing, host | unsupported_output},
      {"--clean-targets", "-clean", nothing, host | unsupported_output},
      {"--list-gpu-code", "-code-ls", nothing, host | unsupported_output},
      {"--list-gpu-arch", "-arch-ls", nothing, host | unsupported_output},
      {"--help", "-h", nothing, host | unsupported_output},
      {"--version", "-V", nothing, host | unsupported_output},

      // The preprocessor and the language.
      {"--define-macro", "-D", value, joined | changes_code},
      {"--undefine-macro", "-U", value, joined | changes_code},
      {"--include-path", "-I", value, joined | path | changes_code},
      {"--system-include", "-isystem", list, joined | path | changes_code},
      {"--pre-include", "-include", list, path | changes_code},
      {"--options-file", "-optf", list, path | needs_nvcc},
      {"--std", "-std", value, changes_code},
      {"--restrict", "-restrict", nothing, changes_code},
      {"--expt-relaxed-constexpr", "-expt-relaxed-constexpr", nothing, host},
      {"--extended-lambda", "-extended-lambda", nothing, host},
      {"--expt-extended-lambda", "-expt-extended-lambda", nothing, host},
      {"--no-host-device-initializer-list", "-nohdinitlist", nothing, host},
      {"--no-host-device-move-forward", "-nohdmoveforward", nothing, host},
      {"--ftemplate-depth", "-ftemplate-depth", value, host},
      {"--ftemplate-backtrace-limit", "-ftemplate-backtrace-limit", value, host},

      // The host's compiler, linker and runtime.
      {"--compiler-bindir", "-ccbin", value, host | path},
      {"--archiver-binary", "-arbin", value, host},
      {"--allow-unsupported-compiler", "-allow-unsupported-compiler", nothing, host},
      {"--compiler-options", "-Xcompiler", list, host},
      {"--linker-options", "-Xlinker", list, host},
      {"--archive-options", "-Xarchive", list, host},
      {"--forward-unknown-to-host-compiler", "-forward-unknown-to-host-compiler", nothing, host},
      {"--forward-unknown-to-host-linker", "-forward-unknown-to-host-linker", nothing, host},
      {"--forward-unknown-opts", "-forward-unknown-opts", nothing, host},
      {"--library", "-l", list, host | joined},
      {"--library-path", "-L", list, host | joined | path},
      {"--cudart", "-cudart", value, host},
      {"--cudadevrt", "-cudadevrt", value, host},
      {"--optimize", "-O", value, host | joined},
      {"--debug", "-g", nothing, host | line_tables},
      {"--profile", "-pg", nothing, host},
      {"--no-exceptions", "-noeh", nothing, host},
      {"--machine", "-m", value, host | joined},
      {"--m64", "-m64", nothing, host},
      {"--no-align-double", "", nothing, host},
      {"--default-stream", "-default-stream", value, host},
      {"--static-global-template-stub", "-static-global-template-stub", value, host},
      {"--device-entity-has-hidden-visibility", "-device-entity-has-hidden-visibility", value, host},
      {"--no-device-link", "-nodlink", nothing, host},
      {"--relocatable-link", "-r", nothing, host},
      {"--host-linker-script", "-hls", value, host},
      {"--augment-host-linker-script", "-aug-hls", nothing, host},
      {"--qpp-config", "-qpp-config", value, host},
      {"--no-compress", "-no-compress", nothing, host},
      {"--compress-mode", "-compress-mode", value, host},
      {"--fatbin-options", "-Xfatbin", list, host},
      {"--nvlink-options", "-Xnvlink", list, host},

      // How nvcc itself runs.
      {"--objdir-as-tempdir", "-objtemp", nothing, host},
      {"--target-directory", "-target-dir", value, host},
      {"--use-local-env", "-use-local-env", nothing, host},
      {"--force-cl-env-setup", "-force-cl-env-setup", nothing, host},
      {"--dont-use-profile", "-noprof", nothing, host},
      {"--verbose", "-v", nothing, host},
      {"--threads", "-t", value, host | joined},
      {"--jobserver", "-jobserver", nothing, host},
      {"--run-args", "-run-args", list, host},
      {"--input-drive-prefix", "-idp", value, host},
      {"--dependency-drive-prefix", "-ddp", value, host},
      {"--drive-prefix", "-dp", value, host},
      {"--keep", "-keep", nothing, host | no_cache | ignored_output},
      {"--save-temps", "-save-temps", nothing, host | no_cache | ignored_output},
      {"--keep-dir", "-keep-dir", value, host | path | no_cache},
      {"--time", "-time", value, no_pch | no_cache},
      {"--fdevice-time-trace", "-fdevice-time-trace", value, no_pch | no_cache},

      // Device code.
      {"--gpu-architecture", "-arch", value, changes_code},
      {"--gpu-code", "-code", list, needs_nvcc},
      {"--generate-code", "-gencode", value, needs_nvcc},
      {"--relocatable-device-code", "-rdc", value, changes_code},
      {"--extensible-whole-program", "-ewp", nothing, changes_code},
      {"--dlink-time-opt", "-dlto", nothing, changes_code},
      {"--lto", "-lto", nothing, changes_code},
      {"--gen-opt-lto", "-gen-opt-lto", nothing, changes_code},
      {"--device-debug", "-G", nothing, changes_code | line_tables, "-g"},
      {"--generate-line-info", "-lineinfo", nothing, changes_code | line_tables, "-lineinfo"},
      {"--dopt", "-dopt", value, changes_code},
      {"--Ofast-compile", "-Ofc", value, changes_code | after_parsing, "-Ofc="},
      {"--maxrregcount", "-maxrregcount", value, changes_code | after_parsing, "-maxrregcount="},
      {"--use_fast_math", "-use_fast_math", nothing, changes_code},
      {"--ftz", "-ftz", value, changes_code, "-ftz="},
      {"--prec-div", "-prec-div", value, changes_code, "-prec-div="},
      {"--prec-sqrt", "-prec-sqrt", value, changes_code, "-prec-sqrt="},
      {"--fmad", "-fmad", value, changes_code, "-fma="},
      {"--extra-device-vectorization", "-extra-device-vectorization", nothing, changes_code},
      {"--jump-table-density", "-jtd", value, changes_code, "-jump-table-density="},
      {"--device-stack-protector", "-device-stack-protector", value, changes_code, "-Xptxas=--device-stack-protector="},
      {"--split-compile", "-split-compile", value, changes_code | after_parsing, "-split-compile="},
      {"--split-compile-extended", "-split-compile-extended", value, host, "-split-compile-extended="},
      {"--ptxas-options", "-Xptxas", list, changes_code | after_parsing, "-Xptxas="},
      {"--frandom-seed", "-frandom-seed", value, changes_code | after_parsing},
      {"--fdevice-syntax-only", "-fdevice-syntax-only", nothing, changes_code},
      {"--entries", "-e", list, needs_nvcc},
      {"--keep-device-functions", "-keep-device-functions", nothing, needs_nvcc},
      {"--source-in-ptx", "-src-in-ptx", nothing, needs_nvcc},
      {"--relocatable-ptx", "-reloc-ptx", nothing, needs_nvcc},
      {"--compile-as-tools-patch", "-astoolspatch", nothing, needs_nvcc},
      {"--sanitize", "-sanitize", value, needs_nvcc},
      {"--fdevice-sanitize", "-fdevice-sanitize", value, needs_nvcc},
      {"--libdevice-directory", "-ldir", value, needs_nvcc | path},
      {"--cicc-options", "-Xcicc", list, needs_nvcc},
      {"--cudafe-options", "-Xcudafe", list, needs_nvcc},

      // Diagnostics.
      {"--disable-warnings", "-w"},
      {"--Werror", "-Werror", list},
      {"--Wreorder", "-Wreorder"},
      {"--Wno-deprecated-declarations", "-Wno-deprecated-declarations", nothing, host},
      {"--Wno-deprecated-gpu-targets", "-Wno-deprecated-gpu-targets", nothing, host},
      {"--Wdefault-stream-launch", "-Wdefault-stream-launch", nothing, host},
      {"--Wmissing-launch-bounds", "-Wmissing-launch-bounds", nothing, host},
      {"--Wext-lambda-captures-this", "-Wext-lambda-captures-this", nothing, host},
      {"--resource-usage", "-res-usage", nothing, host, "-Xptxas=-v"},
      {"--optimization-info", "-opt-info", value},
      {"--display-error-number", "-err-no"},
      {"--no-display-error-number", "-no-err-no"},
      {"--diag-error", "-diag-error", value},
      {"--diag-suppress", "-diag-suppress", value},
      {"--diag-warn", "-diag-warn", value},
      {"--brief-diagnostics", "-brief-diag", value},

      // Options that only NVRTC has, and those for tile code.
      {"--device-as-default-execution-space", "-default-device", nothing, nvrtc_only},
      {"--device-int128", "-device-int128", nothing, nvrtc_only},
      {"--device-float128", "-device-float128", nothing, nvrtc_only},
      {"--builtin-move-forward", "-builtin-move-forward", value, nvrtc_only},
      {"--builtin-initializer-list", "-builtin-initializer-list", value, nvrtc_only},
      {"--no-source-include", "-no-source-include", nothing, nvrtc_only},
      {"--minimal", "-minimal", nothing, nvrtc_only},
      {"--no-cache", "-no-cache", nothing, nvrtc_only},
      {"--enable-cache-trace", "-enable-cache-trace", nothing, nvrtc_only | no_cache},
      {"--modify-stack-limit", "-modify-stack-limit", value, nvrtc_only},
      {"--version-ident", "-dQ", value, nvrtc_only},
      {"--warning-as-error", "", list, nvrtc_only},
      {"--Wconversion", "-Wconversion", nothing, nvrtc_only},
      {"--fmax-errors", "-fmax-errors", value, nvrtc_only},
      {"--fno-signed-zeros", "-fno-signed-zeros", nothing, nvrtc_only | changes_code},
      {"--ffinite-math-only", "-ffinite-math-only", nothing, nvrtc_only | changes_code},
      {"--fassociative-math", "-fassociative-math", nothing, nvrtc_only | changes_code},
      {"--numba-debug", "-numba-debug", nothing, nvrtc_only | changes_code | line_tables},
      {"--pch", "-pch", nothing, own_pch},
      {"--create-pch", "-create-pch", value, own_pch},
      {"--use-pch", "-use-pch", value, own_pch},
      {"--pch-dir", "-pch-dir", value, own_pch},
      {"--pch-verbose", "-pch-verbose", value, own_pch},
      {"--pch-messages", "-pch-messages", value, own_pch},
      {"--instantiate-templates-in-pch", "-instantiate-templates-in-pch", value, own_pch},
      {"--use-bundled-headers", "-use-bundled-headers", value, nvrtc_only | path | unsupported_output},
      {"--enable-tile", "-enable-tile", nothing, unsupported_output},
      {"--tile-only", "-tile-only", nothing, unsupported_output},
      {"--tile-preview", "-tile-preview", nothing, unsupported_output},
      {"--default-tile", "-default-tile", nothing, unsupported_output},
      {"--tile-as-default-execution-space", "", nothing, unsupported_output},
      {"--diagnose-implicit-tile-var", "-diagnose-implicit-tile-var", nothing, unsupported_output},
      {"--simt-only", "-simt-only", nothing, changes_code},
  });
}

}  // namespace

std::span<const OptionSpec> known_options() {
  static constexpr auto table = make_option_table();
  return table;
}

}  // namespace preheat
