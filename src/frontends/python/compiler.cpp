// Binds `Compiler`, `Job`, `Program` and `Library`, each of which a class of the Python package wraps.
#include <bit>
#include <condition_variable>
#include <mutex>

#include "frontends/python/gil.hpp"
#include "frontends/python/values.hpp"

namespace preheat::python {
namespace {

/// Tells a thread of Python's which jobs have finished. A job's `on_done` runs on one of the library's threads, which
/// must not take the GIL, so it only queues the job's ticket. preheat/_job.py takes the tickets and settles the
/// futures.
class CompletionQueue {
 public:
  void watch(const Job& job, std::uint64_t ticket) const {
    job.on_done([state = state_, ticket] {
      const std::scoped_lock lock(state->mutex);
      state->tickets.push_back(ticket);
      state->arrived.notify_one();
    });
  }

  /// Waits until at least one job has finished, and returns the tickets of all that have.
  [[nodiscard]] std::vector<std::uint64_t> take() const {
    const ReleaseGil released;
    // A forked child lacks this thread, and so never drops this reference. That keeps the child from destroying a
    // condition variable that still counts a waiter, which would hang.
    const std::shared_ptr<State> state = state_;
    std::unique_lock lock(state->mutex);
    state->arrived.wait(lock, [&] { return !state->tickets.empty(); });
    return std::exchange(state->tickets, {});
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable arrived;
    std::vector<std::uint64_t> tickets;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

Artifact result_of(const Job& job) {
  Artifact artifact = call_blocking([&] { return job.get(); });
  warn_of_log(artifact);
  return artifact;
}

std::vector<Job> submit_all(const Compiler& compiler, const nb::iterable& given) {
  std::vector<Request> requests;
  for (const nb::handle request : given) requests.push_back(read_request(request));
  // This is not `call_blocking`, since a warning that raised here would leave the jobs running with no owner.
  const ReleaseGil released;
  return compiler.submit_all(std::move(requests));
}

void bind_jobs(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def("get", &result_of)
      .def("wait_for",
           [](const Job& self, double seconds) {
             const ReleaseGil released;
             return self.wait_for(Seconds(seconds));
           })
      .def("done", &Job::done)
      .def("cancel", &Job::cancel);
  nb::class_<CompletionQueue>(module, "CompletionQueue")
      .def(nb::init<>())
      .def("watch", &CompletionQueue::watch)
      .def("take", &CompletionQueue::take);
}

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def(
          "__init__",
          [](Program* self, nb::handle request, nb::handle compiler) {
            new (self) Program(read_request(request), read_compiler(compiler));
          },
          "request"_a.none(), "compiler"_a.none())
      .def("kernel",
           [](const Program& self, std::string_view expression) {
             Kernel kernel = call_blocking([&] { return self.kernel(expression); });
             warn_of_log(kernel.artifact());
             return kernel;
           })
      .def("kernels",
           [](const Program& self, const std::vector<std::string>& expressions) {
             std::vector<Kernel> kernels = call_blocking([&] { return self.kernels(expressions); });
             if (!kernels.empty()) warn_of_log(kernels.front().artifact());
             return kernels;
           })
      .def(
          "request",
          [](const Program& self, std::string_view expression) { return to_python(self.request(expression)); },
          nb::sig("def request(self, expression: str, /) -> preheat._values.Request"));
}

}  // namespace

void bind_compiler(nb::module_& module) {
  bind_jobs(module);
  nb::class_<Compiler>(module, "Compiler")
      .def("__init__", [](Compiler* self, nb::handle settings) { new (self) Compiler(read_settings(settings)); })
      .def_static("shared", [] { return Compiler::shared(); })
      .def("submit_all", &submit_all,
           nb::sig("def submit_all(self, requests: collections.abc.Iterable[preheat._values.Request], /) -> list[Job]"))
      .def("precompile",
           [](const Compiler& self, nb::handle given) {
             Request request = read_request(given);
             return call_blocking([&] { return self.precompile(std::move(request)); });
           })
      .def("disassemble",
           [](const Compiler& self, nb::handle given) {
             const std::string code = read_bytes(given, "code");
             return to_str(call_blocking([&] { return self.disassemble(code); }));
           })
      .def(
          "settings", [](const Compiler& self) { return to_python(self.settings()); },
          nb::sig("def settings(self) -> preheat._values.Settings"))
      .def("default_arch", [](const Compiler& self) { return call_blocking([&] { return self.default_arch(); }); });
  bind_program(module);
  nb::class_<Library>(module, "Library")
      .def(nb::init<const Artifact&>())
      .def("address", [](const Library& self, const std::string& name) {
        return std::bit_cast<std::uintptr_t>(self.address(name));
      });
  module.def(
      "request_from_file", [](nb::handle path) { return to_python(Request::from_file(read_path(path, "path"))); },
      nb::sig("def request_from_file(path: object, /) -> preheat._values.Request"));
  module.def("read_input", [](nb::handle path) { return to_bytes(Input::from_file(read_path(path, "path")).bytes); });
}

}  // namespace preheat::python
