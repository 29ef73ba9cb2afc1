#include "compile/fatbin/fatbin_action.hpp"

#include <algorithm>

#include "compile/request/flags.hpp"
#include "compile/request/request.hpp"
#include "cuda/binary/fatbin.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// A launch looks its kernel up by one symbol and checks its arguments against one list, whichever image is loaded.
void require_same_answers(const Request& request, const Artifact& first, const Artifact& other) {
  const bool mixed = first.record().backend_reason.empty() != other.record().backend_reason.empty();
  const auto differs = [&](std::string_view what, const std::string& expression) {
    reject(
        "the {} '{}' of {} differs between {} and {}, so one fatbin cannot answer for both; ask for each target "
        "apart{}",
        what, expression, request.name, first.arch(), other.arch(),
        mixed ? fmt::format(". Only one went to nvcc: {}", int64_advice(false)) : "");
  };
  for (const auto& [expression, symbol] : first.kernels()) {
    if (other.kernels().at(expression) != symbol) differs("kernel", expression);
  }
  for (const auto& [expression, fact] : first.facts()) {
    if (other.facts().at(expression) != fact) differs("fact", expression);
  }
}

}  // namespace

// Only `explain` asks for this, since the engine neither looks for a fatbin in packs nor captures it.
Fields FatbinAction::pack_key() const {
  reject("each target of a fatbin has keys of its own; explain one at a time, as a cubin or as PTX");
}

std::vector<Request> FatbinAction::dependencies() const {
  std::vector<Request> requests;
  for (const ListedTarget& target : parse_targets(request().options.arch))
    requests.push_back(for_target(request(), target));
  return requests;
}

RunOutcome FatbinAction::run(DependencyResults inputs, Report& /*report*/, const WaitOptions& /*wait_options*/) {
  const Artifact& first = inputs.front().artifact;
  std::vector<ListedTarget> targets;
  std::vector<FatbinEntry> entries;
  std::string log;
  for (const DependencyResult& input : inputs) {
    const Artifact& artifact = input.artifact;
    require_same_answers(request(), first, artifact);
    if (!contains(log, artifact.log())) log += artifact.log();
    // A pack may have served two targets with one image.
    const ListedTarget target{Target::parse(artifact.arch()), artifact.emit() == Emit::ptx};
    if (std::ranges::count(targets, target) != 0) continue;
    targets.push_back(target);
    entries.push_back({target, artifact.code()});
  }
  return Output{.contents = {.code = write_fatbin(entries),
                             .emit = Emit::fatbin,
                             .arch = format_targets(targets),
                             .cuda_version = first.cuda_version(),
                             .kernels = first.kernels(),
                             .log = std::move(log),
                             .facts = first.facts(),
                             .producer = contents_of(first).producer},
                .origin = first.record().origin};
}

}  // namespace preheat
