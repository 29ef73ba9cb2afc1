#include "compile/nvcc/dropin/pipeline.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_set>

#include "compile/nvcc/snapshot/front_end.hpp"
#include "compile/nvcc/snapshot/host_assembly.hpp"
#include "compile/nvcc/snapshot/preamble_snapshot.hpp"
#include "compile/nvcc/steps/protocol.hpp"
#include "compile/nvcc/steps/stretches.hpp"
#include "cuda/toolchain/toolchain.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"
#include "util/system_calls.hpp"
#include "util/thread.hpp"

namespace preheat {
namespace {

/// Returns what a snapshot depends on besides its step. The variables are those that the loader, the C library and GCC
/// read. A front end notes for itself which others it has read.
std::string snapshot_domain(const NvccCommandLine& command, const Plan& plan, const fs::path& library) {
  Fields domain;
  domain.add("toolchain", command.toolchain_id()).add("library", build_id_of({library}));
  domain.add("nvcc", command.real_nvcc.native()).add("host compiler", command.host_compiler.native());
  std::error_code ignored;
  domain.add("mounts", fs::read_symlink("/proc/self/ns/mnt", ignored).native());
  std::set<std::string> variables;
  for (const std::string& entry : plan.environment) {
    for (const char* prefix : {"LD_PRELOAD=", "LANG", "LC_", "TZ=", "GLIBC_", "MALLOC_",
                               "CPATH=", "CPLUS_INCLUDE_PATH=", "GCC_", "COMPILER_PATH=", "SOURCE_DATE_EPOCH="}) {
      if (entry.starts_with(prefix)) variables.insert(entry);
    }
  }
  for (const std::string& variable : variables) domain.add("variable", variable);
  // A fork has the limits of its snapshot.
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_STACK}) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    domain.add("limit", limit.rlim_cur).add("hard limit", limit.rlim_max);
  }
  return domain.digest();
}

std::set<std::string> find_path_literals(const std::vector<Stretch>& stretches) {
  std::set<std::string> literals;
  for (const Stretch& stretch : stretches) {
    for (std::size_t at = 0; (at = find_in_text(stretch.text, "\"/", at)) != nowhere; ++at) {
      const std::string_view rest = stretch.text.substr(at + 1, 4096);
      literals.emplace(rest.substr(0, rest.find_first_of("\"\n")));
    }
  }
  return literals;
}

/// Snapshots move the lines of a preprocessed text. No release is known to put their numbers into any code but that for
/// which `Step::needs_exact_lines` holds. Should one do so, in the forms that are known, nvcc itself gets the command.
void check_no_line_has_leaked(const Step& step, const fs::path& directory) {
  if (step.tool() != "cicc" || step.needs_exact_lines()) return;
  const std::string code = read_file(directory / step.output, max_step_file_bytes);
  if (code_holds_text(code, "] type at line ") || code_holds_text(code, "__cuda_local_var_"))
    reject("its code holds the number of a line of preprocessed text");
}

/// Returns the name of a step in traces.
const char* phase_of(const Step& step) {
  if (step.kind == Step::Kind::preprocess) return "preprocessor";
  if (step.kind == Step::Kind::front_end) return step.tool() == "cicc" ? "cicc" : "cudafe++";
  if (step.kind == Step::Kind::host_compile) return "host compiler";
  return step.kind == Step::Kind::ptxas ? "ptxas" : "other step";
}

}  // namespace

Pipeline::Scratch::Scratch(const std::string& base)
    : parent(base.empty() ? "/tmp" : base), path(parent / ("preheat-" + random_name())) {
  if (::mkdir(path.c_str(), 0700) != 0) fail_errno("cannot write to {}", parent.native());
}

Pipeline::Pipeline(const NvccCommandLine& command, PipelineOptions options)
    : command_(command),
      options_(std::move(options)),
      library_(::open(options_.library.c_str(), O_RDONLY | O_CLOEXEC)),
      scratch_(variable_in(command.environment, "TMPDIR")),
      plan_(ask_for_plan()),
      free_cores_(std::max(options_.jobs, 1)),
      states_(plan_.steps.size()) {
  check_plan();
  if (options_.snapshots != nullptr) {
    snapshots_.emplace(Snapshots{*options_.snapshots, snapshot_domain(command, plan_, options_.library),
                                 command.directory.native() + '\n' + join(command.arguments, "\n")});
  }
  for (StepState& state : states_) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
    state.gate = Fd(ends[0]);
    state.gate_writer = Fd(ends[1]);
  }
}

Plan Pipeline::ask_for_plan() {
  if (!library_) reject("{} is not installed", step_protocol::library_file);
  const std::atomic<bool> never{false};
  StepContext context{command_.environment, scratch_.path, &never, -1, command_.directory};
  set_variable_in(context.environment, "TMPDIR", scratch_.path.native());
  std::vector<std::string> words{command_.nvcc, "--dryrun"};
  words.insert(words.end(), command_.arguments.begin(), command_.arguments.end());
  const StepResult dry_run = run_plainly(words, context);
  if (!dry_run.succeeded() || !dry_run.out.empty()) reject("nvcc refuses the command");
  std::optional<Plan> plan = Plan::parse(dry_run.err, std::move(context.environment));
  if (!plan) reject("a step of nvcc's needs a shell");
  for (Step& step : plan->steps) {
    // Debug information names the directory of the generated files.
    if (step.kind == Step::Kind::host_compile && command_.has_debug_information) {
      step.words.insert(step.words.begin() + 1, fmt::format("-fdebug-prefix-map={}={}", scratch_.path.native(),
                                                            scratch_.path.parent_path().native()));
    }
  }
  return std::move(*plan);
}

void Pipeline::check_plan() const {
  const auto count = [&](Step::Kind kind) { return std::ranges::count(plan_.steps, kind, &Step::kind); };
  if (count(Step::Kind::front_end) == 0) reject("it compiles no CUDA source");
  if (count(Step::Kind::dependencies) != (command_.dependency_file ? 1 : 0)) reject("its steps are not as expected");
  // Such a flag may have two runs of the host compiler write one file, which is right only in nvcc's order.
  if (command_.has_unusual_host_flag && count(Step::Kind::preprocess) + count(Step::Kind::host_compile) > 1)
    reject("{}", command_.uncacheable_reason);
  const std::string path = variable_in(plan_.environment, "PATH");
  for (const Step& step : plan_.steps) {
    if (step.kind == Step::Kind::dependencies && command_.dependency_file &&
        step.output != command_.dependency_file->path)
      reject("its steps are not as expected");
    if (step.kind != Step::Kind::preprocess && step.kind != Step::Kind::front_end && step.kind != Step::Kind::ptxas)
      continue;
    // The keys cover the tools that were expected, so those must be the ones that run.
    std::error_code ignored;
    fs::path expected =
        step.tool() == "cicc" ? command_.toolkit() / "nvvm/bin/cicc" : command_.real_nvcc.parent_path() / step.tool();
    if (step.kind == Step::Kind::preprocess) expected = command_.host_compiler;
    if (!fs::equivalent(find_program(step.words.front(), path), expected, ignored))
      reject("nvcc's {} is not the one that was expected", step.tool());
  }
}

PipelineResult Pipeline::run() {
  // With --keep, an earlier compile's module id may still be there, and would be taken for this one's.
  for (const Step& step : plan_.steps) {
    if (step.has("--gen_module_id_file"))
      ::unlink((command_.directory / step.value_of("--module_id_file_name")).c_str());
  }
  std::vector<std::thread> threads;
  std::unique_lock lock(mutex_);
  for (std::size_t i = 0; i < states_.size() && trouble_.empty(); ++i) {
    threads.push_back(start_thread_without_signals([this, i] { run_step(i); }));
    if (!threads.back().joinable()) trouble_ = "no thread can be started";
  }
  while (trouble_.empty() && !std::ranges::all_of(states_, &StepState::has_ended)) {
    changed_.wait_for(lock, std::chrono::milliseconds(20));
    if (options_.keep_going && !options_.keep_going()) trouble_ = "it was interrupted";
  }
  for (std::size_t i = 0; i < states_.size(); ++i) {
    if (!trouble_.empty()) states_[i].cancelled = true;
    if (i >= threads.size() || !threads[i].joinable()) states_[i].gate_writer = {};
  }
  spare_work_cancelled_ = true;
  changed_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
  if (!trouble_.empty()) reject("{}", trouble_);
  collect_results();
  return std::move(result_);
}

void Pipeline::collect_results() {
  const auto print = [&](int fd, std::string text) {
    const std::string ours = scratch_.path.filename().native() + '/';
    for (std::size_t at = 0; (at = text.find(ours, at)) != nowhere;) text.erase(at, ours.size());
    if (!text.empty()) result_.printed.emplace_back(fd, std::move(text));
  };
  print(STDERR_FILENO, plan_.messages);
  for (std::size_t i = 0; i < states_.size() && result_.exit_status == 0; ++i) {
    const Step& step = plan_.steps[i];
    StepState& state = states_[i];
    const int status = state.result.status;
    // nvcc has words of its own for a step that crashes or is missing. With --threads it also goes on after a failure.
    if (!WIFEXITED(status) || (WEXITSTATUS(status) >= step_protocol::unfit_status && WEXITSTATUS(status) != 255) ||
        (status != 0 && plan_.is_threaded))
      reject("{} failed", step.tool());
    result_.exit_status = WEXITSTATUS(status);
    print(STDOUT_FILENO, std::move(state.result.out));
    print(STDERR_FILENO, std::move(state.result.err));
    if (step.kind == Step::Kind::dependencies && command_.dependency_file) {
      result_.dependencies = std::move(state.dependencies);
      write_in_place(command_.directory / step.output, command_.dependency_file->format(result_.dependencies));
    }
    if (step.has("--gen_module_id_file") &&
        module_id_varies(read_file_or_empty(command_.directory / step.value_of("--module_id_file_name"))))
      result_.module_id_varies = true;
    if (step.kind == Step::Kind::preprocess) result_.uses.emplace_back("preprocessor", state.use);
    if (step.kind == Step::Kind::front_end) result_.uses.emplace_back(step.tool(), state.use);
    if (step.kind == Step::Kind::host_compile) result_.uses.emplace_back("host compiler", state.use);
  }
}

StepContext Pipeline::context_for(std::size_t index) const {
  const fs::path folder = scratch_.path / std::to_string(index);
  fs::create_directory(folder);
  return {plan_.environment, folder, &states_[index].cancelled, library_.get(), command_.directory};
}

bool Pipeline::wait_for(std::size_t index, const std::function<bool()>& is_ready) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return states_[index].cancelled || is_ready(); });
  return !states_[index].cancelled;
}

bool Pipeline::wait_for_input(std::size_t index) {
  const Step& step = plan_.steps[index];
  // A front end waits for its module id on a core, so the step that writes the id must have one already.
  return wait_for(index, [&] {
    return (!step.input_from || states_[*step.input_from].has_ended) &&
           (!step.module_id_from || states_[*step.module_id_from].has_started);
  });
}

bool Pipeline::have_ended_before(std::size_t index) const {
  return std::all_of(states_.begin(), states_.begin() + static_cast<std::ptrdiff_t>(index),
                     [](const StepState& state) { return state.has_ended; });
}

bool Pipeline::wait_for_all_before(std::size_t index) {
  return wait_for(index, [&] { return have_ended_before(index); });
}

// cicc writes the stubs half-way through its run, and nothing tells us when.
bool Pipeline::wait_for_stubs(std::size_t index, HostAssembly& assembly) {
  for (bool is_final = false; !assembly.take_stubs();) {
    if (is_final) return false;
    std::unique_lock lock(mutex_);
    is_final = changed_.wait_for(lock, std::chrono::milliseconds(10),
                                 [&] { return states_[index].cancelled || have_ended_before(index); });
  }
  return true;
}

void Pipeline::work_on(std::size_t index, const std::function<void()>& work) {
  free_cores_.acquire();
  const ScopeExit release([&] { free_cores_.release(); });
  {
    const std::scoped_lock lock(mutex_);
    states_[index].has_started = true;
  }
  changed_.notify_all();
  const Clock::time_point begin = Clock::now();
  if (!states_[index].cancelled) work();
  const std::scoped_lock lock(mutex_);
  result_.spans.push_back({phase_of(plan_.steps[index]), begin, Clock::now(), kernel_thread_id()});
}

void Pipeline::end(std::size_t index, StepResult result) {
  const std::scoped_lock lock(mutex_);
  StepState& state = states_[index];
  if (std::exchange(state.has_ended, true)) return;
  state.result = std::move(result);
  for (std::size_t later = index + 1; later < states_.size() && !state.result.succeeded(); ++later)
    states_[later].cancelled = true;
  state.gate_writer = {};
  changed_.notify_all();
}

void Pipeline::run_step(std::size_t index) {
  const Step& step = plan_.steps[index];
  // A step that writes a file of the user's must wait its turn, since nvcc would not get to it after a failure.
  const bool is_early =
      step.kind == Step::Kind::preprocess || step.kind == Step::Kind::front_end || step.kind == Step::Kind::ptxas;
  const bool is_intermediate = step.output.starts_with(scratch_.path.native());
  StepResult result{-1};
  try {
    if (step.kind == Step::Kind::host_compile) {
      compile_host_code(index);
    } else if (step.kind == Step::Kind::dependencies) {
      list_dependencies(index);
    } else if (!(is_early && is_intermediate ? wait_for_input(index) : wait_for_all_before(index))) {
      result = {-1};
    } else if (step.kind == Step::Kind::preprocess) {
      preprocess(index);
    } else if (step.kind == Step::Kind::remove) {
      ::unlink((command_.directory / step.input).c_str());
      result = {};
    } else if (step.kind == Step::Kind::front_end) {
      const Fd no_gate(::open("/dev/null", O_RDONLY | O_CLOEXEC));
      work_on(index, [&] {
        result =
            run_front_end(step, context_for(index), step.module_id_from ? states_[*step.module_id_from].gate : no_gate,
                          snapshots_ ? &*snapshots_ : nullptr, states_[index].use);
      });
      if (snapshots_ && result.succeeded()) check_no_line_has_leaked(step, command_.directory);
    } else {
      work_on(index, [&] { result = run_plainly(step.words, context_for(index)); });
    }
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    trouble_ = error.what();
  }
  end(index, std::move(result));
}

void Pipeline::preprocess(std::size_t index) {
  const Step& step = plan_.steps[index];
  StepContext context = context_for(index);
  // The joined text has its blank lines in other places, which would show in a file that is kept.
  const auto needs_exact_text = [&](const Step& other) {
    return other.input_from == index && other.needs_exact_lines();
  };
  std::optional<PreambleSnapshot> preamble;
  if (snapshots_ && !command_.keeps_files && !command_.has_unusual_host_flag &&
      std::ranges::none_of(plan_.steps, needs_exact_text))
    preamble.emplace(step, *snapshots_, command_.directory);
  std::optional<HeaderFacts> facts;
  PreprocessorTrace trace;
  StepResult result{-1};
  work_on(index, [&] {
    if (preamble) facts = preamble->use(context);
    result = facts ? StepResult() : run_preprocessor(step.words, context, trace);
  });
  if (facts) states_[index].use = SnapshotUse::used;
  end(index, result);
  if (!result.succeeded()) return;

  // The front end is running now, so nothing waits for the rest of this.
  if (!facts) facts = header_reader_.read(trace, step.input, command_.directory, scratch_.path);
  const std::string text = read_file(command_.directory / step.output, max_step_file_bytes);
  const std::vector<Stretch> stretches = find_stretches(text);
  std::set<std::string> literals = find_path_literals(stretches);
  const bool asks_for_names = asks_for_file_names(stretches);
  {
    const std::scoped_lock lock(mutex_);
    result_.facts.add(*facts);
    result_.facts.scan_for_assembler_inputs(text);  // Macros may have put such a directive together.
    result_.path_literals.merge(literals);
    result_.asks_for_file_names = result_.asks_for_file_names || asks_for_names;
    if (command_.has_device_lines && names_unread_file(stretches, step.input))
      result_.facts.uncacheable_reason = "its line tables describe a file that only a #line names";
  }
  if (!preamble || !preamble->is_wanted() || !result.is_clean()) return;
  // Making this snapshot takes another pass over the headers, which most sources of a build would never repay.
  context.only_when_idle = !preamble->was_seen() && !options_.finishes_snapshots;
  if (context.only_when_idle) context.cancelled = &spare_work_cancelled_;
  preamble->create(context, *facts);
}

void Pipeline::compile_host_code(std::size_t index) {
  const Step& step = plan_.steps[index];
  if (!wait_for_input(index)) return;
  const StepContext context = context_for(index);
  std::optional<HostPch> pch;
  if (snapshots_ && step.input_from) {
    const fs::path id_file = command_.directory / plan_.steps[*step.input_from].value_of("--module_id_file_name");
    work_on(index, [&] { pch.emplace(step, context, *snapshots_, read_file_or_empty(id_file)); });
  }
  HostAssembly assembly(plan_, index, context);
  if (pch && pch->is_usable() && wait_for_stubs(index, assembly)) work_on(index, [&] { assembly.compile(*pch); });
  if (!wait_for_all_before(index)) return;
  StepResult result{-1};
  if (pch && assembly.assemble(*pch)) {
    result = {};
  } else {
    work_on(index, [&] {
      const std::vector<std::string> environment = context.environment_for(step_protocol::host_compiler_role);
      result = pch && pch->compile() ? StepResult() : StepProcess(step.words, environment, context).wait();
    });
  }
  if (pch) states_[index].use = pch->use();
  end(index, std::move(result));
}

// nvcc lists each file that a line marker enters, in the order of the preprocessed texts.
void Pipeline::list_dependencies(std::size_t index) {
  std::vector<std::string>& files = states_[index].dependencies;
  files = {command_.sources.front()};
  std::unordered_set<std::string> listed{files.front()};
  const bool with_system = command_.dependency_file && command_.dependency_file->has_system_headers;
  for (std::size_t i = 0; i < index; ++i) {
    if (plan_.steps[i].kind != Step::Kind::preprocess) continue;
    if (!wait_for(index, [&] { return states_[i].has_ended; })) return;
    const std::string text = read_file(command_.directory / plan_.steps[i].output, max_step_file_bytes);
    for (const Stretch& stretch : find_stretches(text)) {
      if (!stretch.enters_file() || (!with_system && !stretch.system_flags().empty())) continue;
      if (contains(stretch.file, "\\")) reject("a header's name has a backslash or a quote");
      if (listed.emplace(stretch.file).second) files.emplace_back(stretch.file);
    }
  }
  end(index, {});
}

}  // namespace preheat
