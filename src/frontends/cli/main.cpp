// The `preheat` command: its flags and its help.
#include <algorithm>
#include <array>
#include <csignal>

#include <CLI/CLI.hpp>

#include "compile/request/request.hpp"
#include "cuda/toolchain/target.hpp"
#include "frontends/cli/commands.hpp"
#include "frontends/cli/operand.hpp"
#include "frontends/cli/report.hpp"
#include "kernels/coop/spec.hpp"
#include "kernels/fusion/scheduler.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {
namespace {

using Text = const std::string&;

/// A flag whose value goes to `take`, each time that it is given.
template <class Take>
CLI::Option* add(CLI::App& command, const char* names, const char* value, const char* help, Take take) {
  return command.add_option(names)->description(help)->type_name(value)->expected(1)->take_all()->each(take);
}

Dim3 parse_dim3(Text text, std::string_view what) {
  std::vector<std::uint64_t> extents = parse_extents(text, what);
  if (extents.size() > 3 || std::ranges::count(extents, 0) != 0)
    reject("{} is '{}'; expected one to three numbers, each 1 or more", what, text);
  extents.resize(3, 1);
  return {extents[0], extents[1], extents[2]};
}

/// Shards 0 and N are one, so that arrays that count from either cover them all.
void parse_shard(Text text, PackFlags& flags) {
  const auto parts = split(text, '/');
  const auto index = parse_unsigned(trim(parts.front()));
  const std::uint64_t count = parse_unsigned(trim(parts.back())).value_or(0);
  if (parts.size() != 2 || !index || count == 0 || count > limits::batch_requests || *index > count) {
    reject("--shard is '{}'; expected I/N with I from 0 to N, such as 3/8", text);
  }
  flags.shard = *index % count;
  flags.shards = count;
}

class CommandLine {
 public:
  CommandLine() : app_("Compile and launch CUDA C++ at run time, without the wait.", "preheat") {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "preheat " PREHEAT_VERSION);
    app_.add_flag("--json", common_.json, "Print each result as one line of JSON");
    app_.footer(
        "Example:\n  preheat compile merge_sort.cu --kernel 'merge_sort<float, 4>' --arch sm_90 -o sort.cubin\n\n"
        "Exit status: 0 done, 1 the work failed or was rejected, 2 wrong usage.");
    add_exec();
    add_compile();
    add_build();
    add_run();
    add_link();
    add_inspect();
    add_coop();
    add_fuse();
    add_op();
    add_precompile();
    add_explain();
    add_cache();
    add_pack();
    add_command("doctor", "Say what was found, what works, and how to mend the rest", "preheat doctor",
                [this] { return doctor(common_); });
  }

  int execute(std::vector<std::string> words) {
    // What follows "--" is for the compiler, or is the command to run.
    const auto dashes = std::ranges::find(words, "--");
    if (dashes != words.end()) common_.pattern.options.flags.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
    const bool json = std::ranges::count(words, "--json") != 0;
    try {
      parse(std::move(words));
    } catch (const CLI::Success& success) {
      return app_.exit(success);
    } catch (const std::runtime_error& error) {
      std::string command;
      for (const CLI::App* app = &app_; !app->get_subcommands().empty();)
        command += (app = app->get_subcommands().front())->get_name() + " ";
      Report(json).failure(
          {}, Error(ErrorKind::invalid_argument, fmt::format("{}; see `preheat {}--help`", error.what(), command)));
      return exit_usage;
    }
    try {
      const int status = action_();
      finish_output();
      return status;
    } catch (const Error& error) {
      Report(json).failure({common_.file}, error);
    } catch (const std::exception& error) {
      Report(json).failure({common_.file}, Error(ErrorKind::system, error.what()));
    }
    return exit_failed;
  }

 private:
  void parse(std::vector<std::string> words) {
    // An expression may start with a minus sign, which a space hides from the parser of flags.
    const auto negated = std::find_if(std::ranges::find(words, "fuse"), words.end(), [](Text word) {
      return word.starts_with('-') && !word.starts_with("--") && word.find_first_of("@(") != nowhere;
    });
    const bool is_hidden = negated != words.end();
    if (is_hidden) negated->insert(0, " ");
    std::ranges::reverse(words);
    app_.parse(std::move(words));
    if (is_hidden) fuse_.expression = trim(fuse_.expression);
    if (!common_.emit_given) infer_emit(common_.pattern, output_);
    // Otherwise the last --arch counts.
    if (common_.pattern.emit == Emit::fatbin)
      common_.pattern.options.arch = format_targets(parse_targets(given_targets_));
    if (action_) return check_usage();
    std::vector<std::string> names;
    CLI::App& group = app_.get_subcommands().empty() ? app_ : *app_.get_subcommands().front();
    for (const CLI::App* command : group.get_subcommands({})) names.push_back(command->get_name());
    reject("expected a command: {}", join(names, ", "));
  }

  void check_usage() const {
    if (app_.got_subcommand("exec") && app_.remaining_size(true) != 0)
      reject("expected -- ahead of the command, and found '{}'", app_.remaining(true).front());
    if (runs_command_ && common_.pattern.options.flags.empty()) reject("expected a command after --");
    if (app_.got_subcommand("coop") && coop_.specs.empty() != coop_.list) reject("expected specs, or else --list");
    if (!takes_flags_ && !runs_command_ && !common_.pattern.options.flags.empty())
      reject("{} takes no flags for the compiler", app_.get_subcommands().front()->get_name());
    if (std::ranges::count(std::array{coop_.output, coop_.header, fuse_.output, fuse_.pack, pack_.output}, "-") != 0)
      reject("only compile and link write to standard output; for a file of that name, say ./-");
    if (output_ == "-" && common_.json) reject("-o - and --json would both write to standard output");
  }

  CLI::App& add_command(const char* name, const char* help, const std::string& example, std::function<int()> action,
                        CLI::App* group = nullptr) {
    CLI::App& command = *(group != nullptr ? *group : app_).add_subcommand(name, help);
    command.footer("Example:\n  " + example);
    command.add_flag("--json", common_.json, "Print each result as one line of JSON");
    command.callback([this, action = std::move(action)] { action_ = action; });
    return command;
  }

  CLI::App& add_group(const char* name, const char* help, const std::string& example) {
    CLI::App& group = *app_.add_subcommand(name, help);
    group.footer("Example:\n  " + example)->require_subcommand(0, 1);
    group.add_flag("--json", common_.json, "Print each result as one line of JSON");
    return group;
  }

  void add_compile_flags(CLI::App& command) {
    add_target(command);
    add_flags_but_target(command);
  }

  void add_target(CLI::App& command) {
    add(command, "--arch", "TARGET",
        "Such as sm_90, sm_90a or 9.0+PTX; several for a fatbin; by default native, the first GPU's",
        [this](Text text) {
          std::string& arch = common_.pattern.options.arch;
          if (parse_targets(text).empty()) reject("--arch is empty; expected a target such as sm_90");
          given_targets_ += text + ",";
          arch = format_targets(parse_targets(text));
        });
  }

  void add_settings(CLI::App& command) {
    add(command, "--pch", "auto|process|off",
        "Keep precompiled headers across processes, within this one, or not at all",
        [this](Text text) { common_.settings.pch = parse_pch_mode(text, "--pch"); });
    command
        .add_option_function<double>(
            "--timeout",
            [this](double seconds) { check_timeout(common_.settings.timeout.emplace(seconds), "--timeout"); },
            "Stop a compile that takes longer; 600 by default")
        ->type_name("SECONDS");
    command.add_flag_callback(
        "--no-cache",
        [this] {
          common_.settings.cache = false;
          common_.settings.pack_mode = PackMode::off;
        },
        "Use no stored result or pack, and store none; precompiled headers still serve");
  }

  void add_flags_but_target(CLI::App& command) {
    Request& request = common_.pattern;
    Options& options = request.options;
    add(command, "-D", "NAME[=VALUE]", "Define a macro", [&](Text text) { add_define(options, text); });
    add(command, "-I", "DIR", "Look for headers here", [&](Text text) { options.include_dirs.emplace_back(text); });
    add(command, "--std", "YEAR", "The C++ standard; 17 by default",
        [&](Text text) { options.std = parse_standard(text); });
    command.add_flag("--long-int64", options.long_int64, "Make int64_t a long, as under nvcc, and not a long long");
    add_settings(command);
    command.preparse_callback([this](std::size_t /*words*/) { takes_flags_ = true; });
    command.footer("Flags after -- are for the compiler, and may be nvcc's or NVRTC's.\n\n" + command.get_footer());
    if (command.get_name() == "coop") return;
    command.add_flag("--reuse-preamble", request.reuse_preamble,
                     "Keep the PCH of the source's headers: more like it will follow");
    add(command, "--link-flag", "FLAG", "Pass a flag to nvJitLink, as --link-flag=-O0",
        [&](Text text) { options.link_flags.push_back(text); });
    add(command, "--backend", "auto|nvrtc|nvcc", "By default NVRTC, unless the source or a flag needs nvcc",
        [&](Text text) { request.backend = parse_backend(text, "--backend"); });
    if (command.get_name() != "link")
      command.add_flag("--lto", options.lto, "Compile to LTO-IR, and optimise in a link");
  }

  void add_emit(CLI::App& command) {
    add(command, "--emit", "cubin|ptx|ltoir|fatbin|library",
        "What to make; a cubin by default, or with nvcc a library if the output ends in .so", [this](Text text) {
          common_.pattern.emit = parse_emit(text, "--emit");
          common_.emit_given = true;
        });
  }

  CLI::Option* add_source(CLI::App& command, const char* kernel_help) {
    command.add_option("FILE", common_.file, "CUDA C++ source, or - for standard input")->required();
    if (kernel_help == nullptr) return nullptr;
    add(command, "--link", "INPUT",
        "Link with a source, LTO-IR, PTX, cubin, fatbin, object or archive; may be repeated",
        [this](Text text) { common_.inputs.push_back(text); });
    return add_questions(command, kernel_help);
  }

  CLI::Option* add_questions(CLI::App& command, const char* kernel_help) {
    add(command, "--fact", "EXPR", "Work out an integer constant expression, such as 'sizeof(T)'; may be repeated",
        [this](Text text) { common_.facts.push_back(text); });
    return add(command, "-k,--kernel", "EXPR", kernel_help,
               [this](Text text) { common_.pattern.kernels.push_back(text); });
  }

  void add_exec() {
    CLI::App& command =
        add_command("exec", "Run a program that uses NVRTC, with its compiles served by preheat",
                    "preheat exec --summary -- python train.py", [this] { return exec(common_, with_summary_); });
    command.preparse_callback([this](std::size_t /*words*/) { runs_command_ = true; });
    command.add_flag("--summary", with_summary_, "At the end, say what was compiled, found and passed through");
    command.prefix_command();
    command.footer("The program follows --. Its exit status becomes this command's.\n\n" + command.get_footer());
  }

  void add_compile() {
    CLI::App& command = add_command(
        "compile", "Compile one source",
        "preheat compile merge_sort.cu --kernel 'merge_sort<float, 4>' --arch sm_90 -o sort.cubin -- -lineinfo",
        [this] { return compile(common_, output_); });
    add_source(command, "A kernel to instantiate; may be repeated");
    command.add_option("-o,--output", output_, "Write the code here, or to standard output for -")->type_name("OUT");
    add_emit(command);
    add_compile_flags(command);
  }

  void add_build() {
    CLI::App& command = add_command(
        "build", "Compile many requests in parallel",
        "preheat build jobs.jsonl -j 8 --arch sm_90\n\nEach line of the file is a job. All but \"file\" is optional, "
        "and paths are relative to the jobs file:\n"
        R"(  {"file": "scan.cu", "kernels": ["scan"], "defines": {"N": 4}, "include_dirs": ["include"], "arch": "sm_90", "emit": "cubin", "output": "scan.cubin"})",
        [this] { return build(common_); });
    add_jobs(command);
    add_compile_flags(command);
  }

  void add_jobs(CLI::App& command) {
    command.add_option("JOBS", common_.file, "A file of JSON lines, or - for standard input")->required();
    command
        .add_option_function<int>(
            "-j,--jobs", [this](int jobs) { common_.settings.jobs = jobs; },
            "Compiles at once; by default, what the cores and the memory allow")
        ->type_name("N")
        ->check(CLI::Range(1, limits::jobs));
    add_emit(command);
  }

  void add_run() {
    CLI::App& command =
        add_command("run", "Compile a kernel and launch it on .npy arrays and numbers",
                    "preheat run saxpy.cu --kernel 'saxpy<float, 4>' --grid 8 --block 128 2.0 x.npy y.npy 4096\n\n"
                    "An array that the kernel may write is saved beside its input: y.npy as y.out.npy.\n"
                    "out.npy=64,32 makes a new array of zeros, of the parameter's type, and saves it as out.npy.",
                    [this] { return run(common_, run_); });
    LaunchConfig& launch = run_.launch;
    add_source(command, "The kernel")->required()->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    command.add_option("ARGS", run_.arguments, "One for each parameter: a number, FILE.npy, FILE.npy=SHAPE or null");
    add(command, "--grid", "X[,Y[,Z]]", "Blocks", [&](Text text) {
      launch.grid = parse_dim3(text, "--grid");
    })->required();
    add(command, "--block", "X[,Y[,Z]]", "Threads in a block", [&](Text text) {
      launch.block = parse_dim3(text, "--block");
    })->required();
    add(command, "--cluster", "X[,Y[,Z]]", "Blocks in a cluster",
        [&](Text text) { launch.cluster = parse_dim3(text, "--cluster"); });
    add(command, "--shared-mem", "BYTES", "Dynamic shared memory, such as 64K",
        [&](Text text) { launch.shared_bytes = parse_size(text, "--shared-mem"); });
    command.add_flag("--cooperative", launch.cooperative, "Let the grid synchronise");
    command.add_flag("--in-place", run_.in_place, "Save each array over its input");
    add_emit(command);
    add_compile_flags(command);
  }

  void add_precompile() {
    CLI::App& command =
        add_command("precompile", "Precompile a source's headers, for later compiles with the same flags",
                    "preheat precompile merge_sort.cu --arch sm_90", [this] { return precompile(common_); });
    add_source(command, nullptr);
    add_emit(command);
    add_compile_flags(command);
  }

  void add_link() {
    CLI::App& command = add_command("link", "Link sources and compiled code, optimising across them",
                                    "preheat link kernel.cu sort.ltoir --arch sm_90 -o kernel.cubin\n  preheat link "
                                    "kernel.cu sort.ltoir --arch sm_90 --emit ptx -o -",
                                    [this] {
                                      common_.pattern.options.lto = !without_lto_;
                                      return link(common_, output_);
                                    });
    command.add_option("INPUT", common_.inputs, "CUDA C++, LTO-IR, PTX, cubins, fatbins, objects and archives")
        ->required();
    add_questions(command, "A kernel of the first source, or with no source of any input; may be repeated");
    command.add_option("-o,--output", output_, "Write the code here, or to standard output for -")->type_name("OUT");
    add(command, "--emit", "cubin|ptx|fatbin", "A cubin, the link-time-optimised PTX, or a fatbin for several targets",
        [this](Text text) { common_.pattern.emit = parse_emit(text, "--emit"); });
    command.add_flag("--no-lto,!--lto", without_lto_, "Compile the sources to relocatable cubins, not to LTO-IR");
    add_compile_flags(command);
  }

  void add_inspect() {
    CLI::App& command =
        add_command("inspect", "Show the kernels of a file, with their parameters and resources",
                    "preheat inspect sort.cubin --sass", [this] { return inspect(common_, with_sass_); });
    add_source(command, "If the file is a source, it is compiled first: a kernel to instantiate");
    command.get_option("FILE")->description("A cubin, PTX, LTO-IR, fatbin, object, archive, library or source");
    command.add_flag("--sass", with_sass_, "Disassemble it too, with nvdisasm");
    add_emit(command);
    add_compile_flags(command);
  }

  void add_coop() {
    CLI::App& command = add_command(
        "coop", "Compile CUB's block and warp primitives as functions to link with",
        "preheat coop block.merge_sort:type=f32,threads=128,items=4 --arch sm_90 -o coop.ltoir --header coop.h",
        [this] { return make_bundle(common_, coop_); });
    command.add_option("SPEC", coop_.specs, "GROUP.PRIMITIVE:OPTION=VALUE,...");
    command.add_flag("--list", coop_.list, "Print the primitives and their options");
    command.add_option("-o,--output", coop_.output, "Write the LTO-IR here")->type_name("OUT");
    command.add_option("--header", coop_.header, "Write the header for CUDA C++ here")->type_name("OUT");
    command.add_option("--source", common_.file, "CUDA C++ that defines your structs and operators")->type_name("FILE");
    command.add_option("--name", coop_.bundle.name, "The header's namespace; coop by default")->type_name("NAME");
    add(command, "--scratch", "shared|exclusive",
        "Whether the providers use the same scratch, as by default, or each its own",
        [this](Text text) { coop_.bundle.scratch = coop::parse_scratch_layout(text); });
    add_compile_flags(command);
  }

  void add_fuse() {
    CLI::App& command = add_command("fuse", "Schedule and compile a matmul with what follows it, or say why not",
                                    "preheat fuse 'silu(x @ w.T + bias)' --input 'x=bf16[4096,768]' --input "
                                    "'w=bf16[3072,768]' --input 'bias=f32[3072]'",
                                    [this] { return fuse(common_, fuse_); });
    FusionOptions& options = fuse_.options;
    command.add_option("EXPR", fuse_.expression, "Such as 'h = x @ w.T + bias; relu(h), cast(h, f32)'")->required();
    add(command, "--input", "NAME=DTYPE[SIZES]", "One for each input; NAME=number for a number given at run time",
        [this](Text text) { fuse_.inputs.push_back(text); })
        ->required();
    add(command, "--enable", "EXECUTOR", "hopper, collective or portable; only collective is off by default",
        [&](Text text) { options.enable.push_back(fusion::parse_executor(text, "--enable")); });
    add(command, "--disable", "EXECUTOR", "Do not ask this one",
        [&](Text text) { options.disable.push_back(fusion::parse_executor(text, "--disable")); });
    add(command, "--force", "EXECUTOR", "Ask no other",
        [&](Text text) { options.force = fusion::parse_executor(text, "--force"); });
    command.add_option("--schedule", options.schedule, "Any of tile=MxN,cluster=MxN,stages=N,group=N")
        ->type_name("CHOICES");
    command.add_flag("--fast-accumulation", options.fast_accumulation,
                     "Leave FP8 sums in the tensor cores, with fewer bits");
    CLI::Option* explain =
        command.add_flag("--explain", fuse_.explain, "Give each executor's answer, and compile nothing");
    command.add_option("-o,--output", fuse_.output, "Write the code for these sizes here")
        ->type_name("OUT")
        ->excludes(explain);
    command.add_flag("--all", fuse_.all, "Compile the kernels for all sizes too")->excludes(explain);
    command.add_option("--pack", fuse_.pack, "Write the kernels for all sizes to a pack")
        ->type_name("PACK")
        ->excludes(explain);
    add_target(command);
    add_settings(command);
  }

  void add_op() {
    const char* example = "preheat op check scale.ptx --signature 'x:*f32,n:i32,out:*f32' --block 128";
    CLI::App& group = add_group("op", "Kernels as operators of PyTorch and TensorRT", example);
    CLI::App& check = add_command(
        "check", "Check a kernel against the operator contract", example,
        [this] { return op_check(common_, operator_); }, &group);
    check.add_option("KERNEL", common_.file, "PTX, or - for standard input")->required();
    check.add_option("--signature", operator_.signature, "Its inputs, int32 extras and outputs")
        ->type_name("NAME:TYPE,...")
        ->required();
    add(check, "--block", "X[,Y[,Z]]", "Threads in a block", [this](Text text) {
      operator_.block = parse_dim3(text, "--block");
    })->required();
    add(check, "--shared-mem", "BYTES", "Dynamic shared memory, such as 64K",
        [this](Text text) { operator_.shared_bytes = std::to_string(parse_size(text, "--shared-mem")); });
    check.add_option("--alignment", operator_.alignment, "What callers promise of every tensor")->type_name("BYTES");
    check
        .add_option("--driver", operator_.driver,
                    "The oldest CUDA that it is deployed on, such as 12.4; by default, the driver's")
        ->type_name("RELEASE");
    add(check, "--arch", "TARGET", "Where it is to run; by default, its own target",
        [this](Text text) { common_.pattern.options.arch = single_target(text); });
  }

  void add_explain() {
    CLI::App& command =
        add_command("explain", "Print a request's keys, and say what would serve it or why it would miss",
                    "preheat explain merge_sort.cu --kernel 'merge_sort<float, 4>' --arch sm_90",
                    [this] { return explain(common_); });
    add_source(command, "A kernel to instantiate; may be repeated");
    command.add_option("-o,--output", output_, "Ignored, so that a compile's flags can be reused")->type_name("OUT");
    add_emit(command);
    add_compile_flags(command);
  }

  void add_cache() {
    CLI::App& group = add_group("cache", "Look after the cache directory", "preheat cache stats");
    add_command("stats", "Say what it holds", "preheat cache stats", [this] { return cache_stats(common_); }, &group);
    add_command(
        "verify", "Check every stored result, and remove the damaged", "preheat cache verify",
        [this] { return cache_verify(common_); }, &group);
    CLI::App& prune = add_command(
        "prune", "Remove the least recently used results and PCH files", "preheat cache prune --size 2G",
        [this] { return cache_prune(common_, size_); }, &group);
    add(prune, "--size", "BYTES", "What may stay; PREHEAT_CACHE_SIZE by default",
        [this](Text text) { size_ = parse_size(text, "--size"); });
    add_command(
        "clear", "Remove all results and PCH files", "preheat cache clear", [this] { return cache_prune(common_, 0); },
        &group);
  }

  void add_pack() {
    const char* example = "preheat pack build jobs.jsonl --arch sm_80,sm_90a --ptx sm_80 -o kernels.pack";
    CLI::App& group = add_group("pack", "Make and examine packs of kernels compiled ahead of time", example);
    const auto add_output = [this](CLI::App& command) {
      command.add_option("-o,--output", pack_.output, "The pack to write")->type_name("PACK")->required();
    };
    CLI::App& capture = add_command(
        "capture", "Pack all that a command and its children ask for",
        "preheat pack capture -o kernels.pack -- ./server --warm-up", [this] { return pack_capture(common_, pack_); },
        &group);
    capture.preparse_callback([this](std::size_t /*words*/) { runs_command_ = true; });
    add_output(capture);

    CLI::App& build = add_command(
        "build", "Pack the jobs of a file, for several targets", example, [this] { return pack_build(common_, pack_); },
        &group);
    add_jobs(build);
    add_output(build);
    const auto targets = [this](bool as_ptx) {
      return [this, as_ptx](Text text) {
        if (parse_targets(text).empty()) reject("a list of targets is empty; expected one such as sm_80,sm_90a");
        for (const ListedTarget& each : parse_targets(text)) {
          // Here compute_90 has always meant the cubin, so only +PTX asks for PTX.
          pack_.targets.push_back({each.target, as_ptx || (each.ptx && contains(lower_case(text), "+ptx"))});
        }
      };
    };
    add(build, "--arch", "TARGET,...", "For jobs that name none; may be repeated. By default, the first GPU's",
        targets(false));
    add(build, "--ptx", "TARGET,...", "Also as PTX for this target, which serves later GPUs", targets(true));
    add(build, "--shard", "I/N", "Only the Ith of N parts; count from 0 or from 1",
        [this](Text text) { parse_shard(text, pack_); });
    add_flags_but_target(build);

    CLI::App& list = add_command(
        "list", "Print a pack's entries", "preheat pack list kernels.pack", [this] { return pack_list(common_); },
        &group);
    list.add_option("PACK", common_.file)->required();
    CLI::App& verify = add_command(
        "verify", "Check that a pack is whole, and that no header at hand has outdated it",
        "preheat pack verify kernels.pack --root src", [this] { return pack_verify(common_, pack_); }, &group);
    verify.add_option("PACK", common_.file)->required();
    add(verify, "--root", "DIR", "Look for the sources here; by default, in the working directory and the pack's",
        [this](Text text) { pack_.roots.emplace_back(text); });
    CLI::App& merge = add_command(
        "merge", "Join packs, unless they conflict", "preheat pack merge part*.pack -o kernels.pack",
        [this] { return pack_merge(common_, pack_); }, &group);
    merge.add_option("PACK", pack_.packs)->required();
    add_output(merge);
  }

  CLI::App app_;
  Common common_;
  std::string output_;
  std::string given_targets_;
  RunFlags run_;
  CoopFlags coop_;
  FuseFlags fuse_;
  OperatorSpec operator_;
  PackFlags pack_;
  bool runs_command_ = false;
  bool takes_flags_ = false;
  bool without_lto_ = false;
  bool with_sass_ = false;
  bool with_summary_ = false;
  std::optional<std::uint64_t> size_;
  std::function<int()> action_;
};

}  // namespace
}  // namespace preheat::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit is then a write error, which is reported.
  try {
    return preheat::cli::CommandLine().execute({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "preheat: %s\n", error.what());
    return preheat::cli::exit_failed;
  }
}
