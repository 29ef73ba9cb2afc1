#include "compile/engine/explanation.hpp"

#include "cache/keys/keys.hpp"
#include "cache/keys/mentions.hpp"
#include "compile/engine/engine.hpp"
#include "compile/link/inputs.hpp"
#include "compile/worker/launcher.hpp"
#include "util/fail.hpp"
#include "util/thread.hpp"

namespace preheat {

void Engine::find_parts(Order& order) {
  Job::State job;
  Admission admission{order.unit.environment};
  start_parts(order, job, admission);  // Those that miss are never run.
  for (const Order::Part& part : order.parts) {
    if (part.job->done()) continue;
    const Request& source = part.order->unit.request;
    order.note(fmt::format("{} must be compiled: {}", source.name, explain(source).reason));
  }
  gather_parts(order);
}

void Engine::find_route(Order& order) {
  if (!is_link(order.unit.request) && !order.nvcc) plan_route(order);
  if (const std::string& reason = order.unit.record.backend_reason; !reason.empty())
    order.note("it goes to nvcc, since " + reason);
}

Explanation Engine::explain(Request request) {
  Order order;
  order.unit.request = std::move(request);
  order.unit.environment = compiler_environment();
  order.scopes = current_scopes();
  prepare(order);
  if (order.unit.request.emit == Emit::fatbin)
    reject("each target of a fatbin has keys of its own; explain one at a time, as a cubin or as PTX");
  Explanation result;
  result.request_fields = request_key(order.unit.request).text();
  try {
    if (packs_.find(order)) result.origin = Origin::pack;
    order.unit.record.cache_reason = result.origin == Origin::pack ? "" : packs_.explain_miss(order);
    prepare_for_compiler(order);
    find_route(order);
    if (result.origin != Origin::pack && is_link(order.unit.request)) find_parts(order);
  } catch (const Error& error) {
    if (result.origin != Origin::pack) order.note(error.message());
  }
  result.build_fields = order.key_fields;
  if (result.origin != Origin::pack) {
    const std::size_t noted = order.unit.record.cache_reason.size();
    std::optional<Answer> answer = cache_.find_local(order);
    if (std::thread asker = start_quiet_thread([&] {
          if (!answer) answer = cache_.find_remote(order);
        });
        asker.joinable())
      asker.join();
    if (answer) {
      result.origin = answer->origin;
      order.unit.record.cache_reason.resize(noted);
    } else if (!order.key.empty() && !order.has_entry) {
      const std::string nearest = cache_.describe_nearest(order);
      order.note(nearest.empty() ? "the cache is empty" : "the cache has no entry for it; " + nearest);
    }
    const std::string clock = Mentions(order.unit.request).time_macro();
    if (!clock.empty()) order.note("it uses " + clock + ", and is never stored");
  }
  result.reason = order.unit.record.cache_reason;
  return result;
}

}  // namespace preheat
