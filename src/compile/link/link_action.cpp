#include "compile/link/link_action.hpp"

#include <fmt/core.h>

#include "compile/link/inputs.hpp"

namespace preheat {
namespace {

/// In a dependency's manifest, the root "source" is the folder of that dependency's source. The link has another label
/// for the same folder, such as "input2", which this puts in its place.
std::string relabel_source(const std::string& manifest, const std::string& label) {
  Fields result;
  for (const Field& field : parse_fields(manifest))
    result.add(field.label == "source" ? label : field.label, field.value);
  return result.text();
}

}  // namespace

LinkAction::LinkAction(Request given, ActionContext context) : SourceAction(std::move(given), std::move(context)) {
  if (!request().source.empty() || request().inputs.empty()) sources_.push_back(nullptr);
  for (const Input& input : request().inputs) {
    if (recognise(input.bytes) == Format::source) sources_.push_back(&input);
  }
}

// If any of its code is nvcc's, a pack must not offer it to a request that names NVRTC. `finish` finds that out, before
// a capture asks for this key.
Fields LinkAction::pack_key() const {
  return request_key(request(), backend_label(has_nvcc_code_ ? Backend::nvcc : request().backend));
}

std::optional<Handover> LinkAction::find_tools() {
  if (find_flag(parse_flags(request().options.flags), "--nvlink-options") != nullptr) {
    services().warnings().once("--nvlink-options",
                               "the flag -Xnvlink is ignored, since nvJitLink links; see --link-flag");
  }
  // nvJitLink is looked for beside NVRTC, so a link needs that toolchain even if nvcc compiles its sources.
  add_toolchain_roots(services().tools().toolchain.include_dirs);
  return std::nullopt;
}

std::vector<Request> LinkAction::dependencies() const {
  std::vector<Request> requests;
  requests.reserve(sources_.size());
  for (const Input* source : sources_) requests.push_back(compile_request_for(request(), source));
  return requests;
}

BuildKey LinkAction::build_key(DependencyResults inputs) {
  const auto fields = [this, &checked = link(inputs)] {
    return checked.key().add("linker", build_id_of({services().tools().toolchain.cuda.nvjitlink}));
  };
  return {fields, Emit::cubin};
}

std::optional<Handover> LinkAction::prepare(Report& /*report*/) {
  // This lets nvJitLink load while the sources compile. A batch has not looked in the cache yet, and may not need it.
  if (submission().is_single) Link::group(services().tools().pool);
  return std::nullopt;
}

RunOutcome LinkAction::run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) {
  const Link& checked = link(inputs);
  const Timeline::Phase phase(report.timeline, "link");
  return Output{checked.run(services().tools().pool, wait_options)};
}

void LinkAction::finish(Result& result, DependencyResults inputs) {
  const Artifact* own_source = nullptr;
  std::string log;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Artifact& artifact = inputs[i].artifact;
    const Input* source = sources_[i];
    if (source == nullptr) own_source = &artifact;
    log += artifact.log();
    result.manifest += relabel_source(
        inputs[i].manifest, source == nullptr ? "source" : fmt::format("input{}", source - request().inputs.data()));
    has_nvcc_code_ = has_nvcc_code_ || contents_of(artifact).producer == "nvcc";
  }
  result.contents = complete_link(request(), std::move(result.contents), own_source);
  result.contents.log.insert(0, roots().abstract_log(log));
}

const Link& LinkAction::link(DependencyResults inputs) {
  if (link_) return *link_;
  std::vector<LinkInput> linked;
  std::vector<std::string> named_symbols;
  std::size_t next = 0;
  const auto add_compiled = [&](const std::string& name) {
    const Artifact& artifact = inputs[next++].artifact;
    linked.push_back({name, recognise(artifact.code()), artifact.code()});
    for (const auto& kernel : artifact.kernels()) named_symbols.push_back(kernel.second.name);
  };
  if (!sources_.empty() && sources_.front() == nullptr) add_compiled(request().name);
  for (const Input& input : request().inputs) {
    if (next < sources_.size() && sources_[next] == &input) {
      add_compiled(input.name);
    } else {
      linked.push_back({input.name, recognise(input.bytes), input.bytes});
    }
  }
  return link_.emplace(request(), std::move(linked), std::move(named_symbols), services().tools().toolchain.cuda);
}

}  // namespace preheat
