// The way of a request that is linked. Each of its sources becomes a request of its own, so they compile side by side
// and are cached one by one. Once all are done, the link is looked up or run under a key of what they gave.
#include <algorithm>

#include "compile/engine/engine.hpp"
#include "compile/link/inputs.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// A part's manifest, with its source's folder under the label that the whole request gives it.
std::string relabel(const std::string& manifest, const std::string& label) {
  Fields result;
  for (const Field& field : parse_fields(manifest))
    result.add(field.label == "source" ? label : field.label, field.value);
  return result.text();
}

}  // namespace

Artifact Engine::result_of(const Order::Part& part, Record& record) {
  try {
    return part.job->get();
  } catch (const Error& error) {
    record = error.record();
    throw;
  }
}

void Engine::start_part(Order& order, Job::State& job, Admission& admission, Request request, std::size_t place) {
  Order::Part& part =
      order.parts.emplace_back(Order::Part{place, std::make_shared<Order>(), std::make_shared<Job::State>(false)});
  part.order->unit.request = std::move(request);
  part.order->is_part = order.unit.request.emit != Emit::fatbin;
  part.order->scopes = order.scopes;
  job.adopt(part.job);
  admit(part.order, part.job, admission);
}

void Engine::join_record(Order& order, Answer& answer, const Record& part) {
  Record& record = order.unit.record;
  if (record.backend_reason.empty()) record.backend_reason = part.backend_reason;
  if (part.origin != Origin::compiler) return;
  answer.origin = Origin::compiler;
  order.note(part.cache_reason);
  if (record.pch) return;
  record.pch = part.pch;
  record.pch_reason = part.pch_reason;
  record.pch_bytes = part.pch_bytes;
}

void Engine::start_parts(Order& order, Job::State& job, Admission& admission) {
  const Request& request = order.unit.request;
  const auto start = [&](const Input* input, std::size_t place) {
    start_part(order, job, admission, part_of(request, input), place);
  };
  if (!request.source.empty() || request.inputs.empty()) start(nullptr, Order::own_source);
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    if (recognise(request.inputs[i].bytes) == Format::source) start(&request.inputs[i], i);
  }
}

bool Engine::gather_parts(Order& order) {
  if (!is_link(order.unit.request) || order.link) return true;
  const Request& request = order.unit.request;
  if (!std::ranges::all_of(order.parts, [](const Order::Part& part) { return part.job->done(); })) return false;

  std::vector<LinkInput> inputs;
  inputs.reserve(request.inputs.size() + 1);
  for (const Input& input : request.inputs) inputs.push_back({input.name, recognise(input.bytes), input.bytes});
  std::optional<LinkInput> own;
  std::vector<std::string> named;
  for (const Order::Part& part : order.parts) {
    const Artifact artifact = result_of(part, order.unit.record);
    LinkInput& input = part.place == Order::own_source ? own.emplace() : inputs[part.place];
    input = {part.order->unit.request.name, recognise(artifact.code()), artifact.code()};
    for (const auto& kernel : artifact.kernels()) named.push_back(kernel.second.name);
  }
  if (own) inputs.insert(inputs.begin(), std::move(*own));
  order.link.emplace(request, std::move(inputs), std::move(named), workshop().toolchain.cuda);
  cache_.assign_key(order, workshop().toolchain);
  return true;
}

void Engine::join_parts(Order& order, Answer& answer) {
  std::optional<Artifact> own;
  std::string log;
  for (const Order::Part& part : order.parts) {
    const Artifact artifact = part.job->get();
    if (part.place == Order::own_source) own = artifact;
    log += artifact.log();
    answer.manifest +=
        relabel(part.order->manifest, part.place == Order::own_source ? "source" : fmt::format("input{}", part.place));
    join_record(order, answer, artifact.record());
    // If any of its code is nvcc's, a pack must not offer it to a request that names NVRTC.
    if (part.order->nvcc) order.unit.request.backend = Backend::nvcc;
  }
  answer.contents = complete_link(order.unit.request, std::move(answer.contents), own ? &*own : nullptr);
  answer.contents.log.insert(0, order.roots.abstract_log(log));
}

}  // namespace preheat
