#include "compile/nvcc/dropin/command_action.hpp"

#include <unistd.h>

#include <algorithm>

#include "compile/nvcc/dropin/self_test.hpp"
#include "compile/nvcc/snapshot/server.hpp"
#include "compile/nvcc/steps/protocol.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/own_files.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Returns whether a variable can change what nvcc or GCC makes or prints. nvcc.profile adds to several.
bool steers_nvcc(const std::string& entry) {
  constexpr std::array prefixes{"CPATH=",
                                "CPLUS_INCLUDE_PATH=",
                                "GCC_",
                                "COMPILER_PATH=",
                                "SOURCE_DATE_EPOCH=",
                                "LANG=",
                                "LANGUAGE=",
                                "LC_ALL=",
                                "LC_CTYPE=",
                                "LC_MESSAGES=",
                                "NVVM",
                                "LIBNVVM",
                                "NV_",
                                "CICC_",
                                "CUDAFE_FLAGS=",
                                "PTXAS_",
                                "OCG_FLAGS=",
                                "INCLUDES=",
                                "SYSTEM_INCLUDES=",
                                "EDG_"};
  // NVIDIA's container images describe their packages in variables such as NV_CUDA_CUDART_VERSION.
  const bool describes_package =
      entry.starts_with("NV_") && (contains(entry, "_VERSION=") || contains(entry, "_PACKAGE"));
  return !describes_package && std::ranges::any_of(prefixes, [&](const char* it) { return entry.starts_with(it); });
}

/// Returns the first target that the flags name. It only labels the result in traces and packs.
std::string first_target(const NvccCommandLine& command) {
  for (const Flag& flag : command.flags) {
    if (!flag.is("--gpu-architecture") && !flag.is("--generate-code")) continue;
    const std::string value = flag.value.substr(flag.value.find('=') + 1);
    try {
      return Target::parse(value.substr(0, value.find(','))).real();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): "all" and "native" are no one target
    }
  }
  return "sm_75";
}

Request request_for(const NvccCommandLine& command) {
  Request request;
  request.name = command.sources.front();
  request.directory = command.directory;
  if (command.uncacheable_reason.empty())
    request.source = read_file(command.directory / request.name, limits::source_bytes);
  request.emit = Emit::library;
  request.options.arch = first_target(command);
  request.options.include_dirs = Checkout(command).include_dirs();
  return request;
}

void record_snapshot_uses(const PipelineResult& result, const std::string& trouble, Record& record) {
  constexpr std::array words{"none", "created", "used", "failed"};
  std::vector<std::string> parts;
  SnapshotUse most = SnapshotUse::none;
  for (const auto& [tool, use] : result.uses) {
    parts.push_back(fmt::format("{} {}", tool, words.at(static_cast<std::size_t>(use))));
    // The status is that of the front ends: the worst that one of them has had.
    if ((tool == "cudafe++" || tool == "cicc") && most != SnapshotUse::failed &&
        (use != SnapshotUse::used || most == SnapshotUse::none) && use != SnapshotUse::none)
      most = use;
  }
  constexpr std::array statuses{PchStatus::skipped, PchStatus::created, PchStatus::hit, PchStatus::fallback};
  const bool has_none = most == SnapshotUse::none && !trouble.empty();
  record.pch = has_none ? PchStatus::unavailable : statuses.at(static_cast<std::size_t>(most));
  record.pch_reason = has_none ? trouble : "snapshots: " + join(parts, ", ");
}

int release_in(const Plan& plan) {
  int release = 0;
  for (const Step& step : plan.steps) {
    for (const std::string& word : step.words) {
      const auto number = static_cast<int>(parse_unsigned(word.substr(word.find('=') + 1)).value_or(0));
      if (word.starts_with("-D__CUDACC_VER_MAJOR__=")) release = 1000 * number;
      if (word.starts_with("-D__CUDACC_VER_MINOR__=")) return release + (10 * number);
    }
  }
  return release;
}

/// The library's nvcc back end starts the drop-in, and names a file in which it wants to be told which headers were
/// read and what the snapshots did.
void report_to_back_end(const NvccCommandLine& command, const PipelineResult& result, const Record& record) {
  const std::string path = variable_in(command.environment, step_protocol::report_variable);
  if (path.empty()) return;
  Fields fields;
  fields.add("headers", result.facts.encode()).add("pch_reason", record.pch_reason);
  write_file(path, fields.add("pch", static_cast<std::uint64_t>(record.pch.value_or(PchStatus::off))).text());
}

}  // namespace

int deliver_nvcc_result(const NvccCommandLine& command, const Artifact& artifact) {
  const Artifact::Contents& contents = contents_of(artifact);
  const std::vector<Field> fields = parse_fields(contents.code);
  if (artifact.record().origin != Origin::compiler) {
    if (command.dependency_file) {
      const Checkout checkout(command);
      std::vector<std::string> files;
      for (const Field& field : fields) {
        if (field.label == "dependency") files.push_back(checkout.concrete(field.value));
      }
      write_in_place(command.directory / command.dependency_file->path, command.dependency_file->format(files));
    }
    // A caller may hold the output open, as with Python's NamedTemporaryFile. All of nvcc's tools write into the file,
    // except that the assembler replaces an object that is not empty.
    const fs::path output = command.directory / command.output;
    const bool replaces = find_flag(command.flags, "--cubin") == nullptr && is_elf_file(output);
    (replaces ? write_output : write_in_place)(output, value_of(fields, "output"));
  }
  for (const Field& field : fields) {
    if (field.label == "stdout") write_all(STDOUT_FILENO, field.value);
    if (field.label == "stderr") write_all(STDERR_FILENO, field.value);
  }
  return contents.status;
}

NvccCommandAction::NvccCommandAction(const NvccCommandLine& command, CompileServices& services,
                                     std::function<void()> before_running, const std::atomic<int>& interrupted)
    : Action(request_for(command)),
      command_(command),
      checkout_(command),
      services_(services),
      before_running_(std::move(before_running)),
      interrupted_(interrupted) {
  add_toolchain_roots(std::array{HeaderFolder{"output", command.output}});
}

Action::Storage NvccCommandAction::storage() const {
  return command_.uncacheable_reason.empty() ? Storage::everywhere : Storage::this_machine;
}

Fields NvccCommandAction::key() const {
  Fields fields;
  fields.add("backend", nvcc_command_label).add("file", fs::path(request().name).filename().native());
  fields.add("source", digest(request().source));
  for (const std::string& word : checkout_.key_words()) fields.add("flag", word);
  // The manifest names the toolchain's headers by their absolute paths, which follow from these.
  fields.add("nvcc", (command_.directory / command_.nvcc).native()).add("real nvcc", command_.real_nvcc.native());
  fields.add("host compiler", command_.host_compiler.native()).add("compiler", command_.toolchain_id());
  std::set<std::string> variables;
  std::ranges::copy_if(command_.environment, std::inserter(variables, variables.end()), steers_nvcc);
  for (const std::string& variable : variables) fields.add("variable", variable);
  // Debug information and LTO-IR name the directory as $PWD does, which may be by way of a symbolic link.
  std::error_code ignored;
  if (const fs::path named = variable_in(command_.environment, "PWD");
      (command_.has_debug_information || command_.may_make_lto_ir) && named != command_.directory &&
      fs::equivalent(named, command_.directory, ignored))
    fields.add("directory", named.native());
  return fields;
}

// One source may be compiled with the same flags and other headers, as when each of its copies includes a generated
// one.
Fields NvccCommandAction::pack_key() const { return key().add("headers", digest(manifest_)); }

PackSearch NvccCommandAction::pack_search(const WaitOptions& /*wait_options*/) const {
  PackSearch search{{}, {.target = Target::parse(request().options.arch), .emit = Emit::library}};
  search.index = pack_index();
  search.accepts = [this](const Artifact::Contents& contents) {
    Stamps stamps;
    const std::string_view manifest = value_of(parse_fields(contents.code), "manifest");
    return !manifest.empty() && find_change(manifest, roots(), stamps).empty();
  };
  return search;
}

BuildKey NvccCommandAction::build_key(DependencyResults /*inputs*/) {
  return {[this] { return key(); }, Emit::library, {}, command_.uncacheable_reason};
}

RunOutcome NvccCommandAction::run(DependencyResults /*inputs*/, Report& report, const WaitOptions& wait_options) {
  const Timeline::Phase phase(report.timeline, "compile");
  before_running_();
  const Config& config = services_.config();
  const fs::path library = step_protocol::library_file;
  PipelineOptions options{find_own_file("lib/preheat" / library, "shim" / library), nullptr, config.jobs, [&] {
                            if (wait_options.heartbeat) wait_options.heartbeat();
                            return interrupted_ == 0;
                          }};
  const ServerSettings settings(config);
  ServerClient server(settings, find_nvcc_drop_in());
  const bool is_off = !settings.is_on || config.pch != PchMode::automatic;
  std::string trouble = is_off ? "PREHEAT_SERVER or PREHEAT_PCH turns snapshots off" : "";
  std::shared_future<std::string> verdict;
  if (!is_off && server.folder().empty()) trouble = server.trouble();
  if (trouble.empty()) verdict = test_snapshots(command_, options, server.folder());
  if (verdict.valid() && verdict.wait_for(Seconds(0)) == std::future_status::ready) trouble = verdict.get();
  if (trouble.empty()) options.snapshots = &server;

  Pipeline pipeline(command_, options);
  PipelineResult result = pipeline.run();
  for (const Timeline::Span& span : result.spans) report.timeline.add(span);
  if (options.snapshots != nullptr && !verdict.get().empty()) reject("{}", verdict.get());
  record_snapshot_uses(result, trouble.empty() ? server.trouble() : trouble, report.record);
  if (is_off) report.record.pch = PchStatus::off;
  report_to_back_end(command_, result, report.record);

  Output output{{.emit = Emit::library,
                 .arch = request().options.arch,
                 .cuda_version = release_in(pipeline.plan()),
                 .producer = "nvcc",
                 .status = result.exit_status}};
  Fields code;
  for (const auto& [fd, text] : result.printed) code.add(fd == STDOUT_FILENO ? "stdout" : "stderr", text);
  if (result.exit_status == 0 && command_.uncacheable_reason.empty()) {
    const std::string bytes = read_file_if_written(pipeline.plan());
    output.manifest = manifest_of(pipeline, result, bytes);
    if (bytes.empty()) output.uncacheable_reason = "its output is not the file that was expected";
    is_packable_ = output.uncacheable_reason.empty() && output.manifest->uncacheable_reason.empty();
    for (const std::string& file : result.dependencies) code.add("dependency", checkout_.abstract(file));
    code.add("output", bytes);
  }
  output.contents.code = code.text();
  return output;
}

std::string NvccCommandAction::read_file_if_written(const Plan& plan) const {
  const auto writes_it = [&](const Step& step) {
    return step.output == command_.output || step.has("--create=" + command_.output);
  };
  // Another file that the command leaves, such as LTO-IR beside a cubin, would be missing after a hit.
  const auto writes_other = [&](const Step& step) {
    return !step.output.empty() && !contains(step.output, "/tmpxft_") && step.kind != Step::Kind::dependencies &&
           !writes_it(step);
  };
  if (std::ranges::none_of(plan.steps, writes_it) || std::ranges::any_of(plan.steps, writes_other)) return {};
  return read_file(command_.directory / command_.output, max_step_file_bytes);
}

Manifest NvccCommandAction::manifest_of(const Pipeline& pipeline, PipelineResult& result,
                                        std::string_view output) const {
  std::set<std::string> ties;
  // Two objects with such an id may be linked together although they are of one text, so each needs its own.
  if (result.module_id_varies &&
      std::ranges::count(pipeline.plan().steps, Step::Kind::host_compile, &Step::kind) != 0) {
    checkout_.tie_all(ties);
    ties.insert("output");
  }
  if (command_.has_debug_information || command_.has_device_lines || command_.maps_paths || result.asks_for_file_names)
    checkout_.tie_all(ties);
  if (command_.has_device_lines) ties.insert("times");
  for (const std::string& literal : result.path_literals) checkout_.tie_roots_in(literal, ties);
  for (const auto& printed : result.printed) checkout_.tie_roots_in(printed.second, ties);
  for (const std::string& entry : command_.environment) {
    if (steers_nvcc(entry)) checkout_.tie_roots_in(entry, ties);
  }
  // A path may also come from a flag or a tool. A fatbin is compressed, so cicc's output is searched too.
  checkout_.tie_roots_in(output, ties);
  for (const Step& step : pipeline.plan().steps) {
    if (step.tool() != "cicc") continue;
    if (step.makes_lto_ir()) checkout_.tie_all(ties);
    checkout_.tie_roots_in(read_file(command_.directory / step.output, max_step_file_bytes), ties);
  }
  result.facts.scan(request().source);
  Manifest manifest = checkout_.make_manifest(result.facts, std::move(ties), roots());
  if (read_file(command_.directory / request().name, limits::source_bytes) != request().source)
    manifest.uncacheable_reason = request().name + " changed during the compile";
  return manifest;
}

void NvccCommandAction::finish(Result& result, DependencyResults /*inputs*/) {
  if (services_.config().spools.empty() || result.manifest.empty()) return;
  manifest_ = result.manifest;
  if (!is_packable_) return;  // Without its manifest, the entry is never served.
  result.contents.code += Fields().add("manifest", manifest_).text();
  result.contents.kernels[pack_index()] = {};
}

}  // namespace preheat
