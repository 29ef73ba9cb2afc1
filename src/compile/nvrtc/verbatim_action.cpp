#include "compile/nvrtc/verbatim_action.hpp"

#include "compile/nvrtc/call/result.hpp"
#include "compile/nvrtc/pch/compile.hpp"

namespace preheat {
namespace {

/// Keeps these results from preheat's own requests. Packs hold this word, so it cannot change.
constexpr std::string_view verbatim_label = "verbatim";

}  // namespace

Fields VerbatimAction::pack_key() const { return request_key(request(), verbatim_label); }

// The program links LTO-IR with a linker of its own, so ours has no say in which image serves.
PackSearch VerbatimAction::pack_search(const WaitOptions& /*wait_options*/) const {
  return {{{[this] { return pack_key(); }}}, context().image};
}

std::optional<Handover> VerbatimAction::find_tools() {
  add_toolchain_roots(services().tools().toolchain.include_dirs);
  return std::nullopt;
}

BuildKey VerbatimAction::build_key(DependencyResults /*inputs*/) {
  return compile_key(verbatim_label, Fields().add("compiler", services().tools().toolchain.build_id));
}

std::optional<Handover> VerbatimAction::prepare(Report& /*report*/) {
  unit_ = std::make_unique<TranslationUnit>(shared_request(), CallStyle::verbatim, submission().environment,
                                            services().tools().toolchain);
  return std::nullopt;
}

RunOutcome VerbatimAction::run(DependencyResults /*inputs*/, Report& report, const WaitOptions& wait_options) {
  FileAccesses accesses{.headers = {}, .search_only_read_headers = true, .saw_file_times = true};
  if (in_process_) {
    const Timeline::Phase phase(report.timeline, "compile");
    report.record.pch = PchStatus::skipped;
    report.record.pch_reason = unit_->preamble()->no_pch_reason();
    Reply reply = in_process_(unit_->task(PchAction::none, {}));
    return Output{read_contents(std::move(reply), services().config().pinned.release), std::move(accesses)};
  }

  PchBatch no_others;  // NVRTC's interface has no batches.
  auto outcome = compile_unit(backend_.pch_context(no_others, report), *unit_, pch_progress_, wait_options);
  if (auto* wait = std::get_if<Wait>(&outcome)) return std::move(*wait);
  auto& [reply, cuda_version] = std::get<Compiled>(outcome);
  accesses.headers = std::move(reply.headers);
  std::string uncacheable_reason = find_uncacheable_reason(reply, reply.file_hooks_ran);
  return Output{read_contents(std::move(reply), cuda_version), std::move(accesses), std::move(uncacheable_reason)};
}

Artifact::Contents VerbatimAction::read_contents(Reply reply, int cuda_version) const {
  require_verdict(request(), reply);
  Artifact::Contents contents{.code = std::move(reply.code),
                              .emit = request().emit,
                              .arch = request().options.arch,
                              .cuda_version = cuda_version,
                              .log = std::move(reply.log),
                              .status = reply.status,
                              .other_code = std::move(reply.other_code)};
  for (std::size_t i = 0; i < reply.symbols.size(); ++i)
    contents.lowered_names[request().kernels.at(i)] = reply.symbols[i];
  return contents;
}

}  // namespace preheat
