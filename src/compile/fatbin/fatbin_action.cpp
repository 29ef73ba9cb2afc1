// The way of a request for a fatbin. Each of its targets becomes a request of its own, so they compile side by side,
// and are cached and packed one by one. The fatbin itself is only a wrapper, which takes no time to make.
#include <algorithm>

#include "compile/engine/engine.hpp"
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

void Engine::start_targets(Order& order, Job::State& job, Admission& admission) {
  const Request& request = order.unit.request;
  for (const ListedTarget& target : parse_targets(request.options.arch))
    start_part(order, job, admission, for_target(request, target), order.parts.size());
}

std::optional<Answer> Engine::gather_targets(Order& order) {
  if (!std::ranges::all_of(order.parts, [](const Order::Part& part) { return part.job->done(); })) return std::nullopt;
  std::vector<Artifact> artifacts;
  artifacts.reserve(order.parts.size());
  for (const Order::Part& part : order.parts) artifacts.push_back(result_of(part, order.unit.record));

  const Artifact& first = artifacts.front();
  Answer answer{first.record().origin,
                {.emit = Emit::fatbin,
                 .cuda_version = first.cuda_version(),
                 .kernels = first.kernels(),
                 .facts = first.facts(),
                 .producer = contents_of(first).producer},
                {}};
  std::vector<ListedTarget> targets;
  std::vector<FatbinEntry> entries;
  std::string log;
  for (const Artifact& artifact : artifacts) {
    require_same_answers(order.unit.request, first, artifact);
    join_record(order, answer, artifact.record());
    if (!contains(log, artifact.log())) log += artifact.log();
    // A pack may have served two targets with one image.
    const ListedTarget target{Target::parse(artifact.arch()), artifact.emit() == Emit::ptx};
    if (std::ranges::count(targets, target) != 0) continue;
    targets.push_back(target);
    entries.push_back({target, artifact.code()});
  }
  answer.contents.code = write_fatbin(entries);
  answer.contents.arch = format_targets(targets);
  answer.contents.log = order.roots.abstract_log(log);
  return answer;
}

}  // namespace preheat
