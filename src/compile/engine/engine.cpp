#include "compile/engine/engine.hpp"

#include <thread>

#include "util/count.hpp"
#include "util/fail.hpp"
#include "util/interruption.hpp"
#include "util/text.hpp"

namespace preheat {

std::vector<Job> Engine::submit(std::vector<Request> requests, const std::shared_ptr<const Submission>& submission,
                                const ActionFactory& make_action) {
  if (requests.size() > limits::batch_requests) {
    reject("{} requests in one batch; the limit is {}", requests.size(), limits::batch_requests);
  }
  // None runs until all have started, so that each can tell whether others of the batch will want its PCH.
  std::vector<Scheduler::Item> queue;
  std::vector<Job> jobs;
  for (Request& request : requests) {
    count(&Counters::requests);
    const auto execution = std::make_shared<Execution>(stores_, submission);
    execution->start(std::move(request), make_action, queue);
    jobs.push_back(execution->job());
  }
  if (!queue.empty()) load_text_converters();  // The engine's threads decode the headers of a manifest.
  scheduler_.submit(std::move(queue));
  return jobs;
}

Job Engine::run_here(Request request, const std::shared_ptr<const Submission>& submission,
                     const ActionFactory& make_action) {
  count(&Counters::requests);
  std::vector<Scheduler::Item> unused_queue;
  const auto execution = std::make_shared<Execution>(stores_, submission);
  execution->start(std::move(request), make_action, unused_queue);
  while (!execution->job().done() && execution->resume()) {
    std::this_thread::sleep_for(Scheduler::poll_interval);
    Interruptible::check();
    if (stopped_) execution->job().cancel();
  }
  return execution->job();
}

Explanation Engine::explain(Request request, const std::shared_ptr<const Submission>& submission,
                            const ActionFactory& make_action) {
  return Execution(stores_, submission).explain(std::move(request), make_action);
}

void Engine::stop() {
  stopped_ = true;
  scheduler_.stop();
  if (Remote* remote = stores_.cache.remote()) remote->stop();
}

}  // namespace preheat
