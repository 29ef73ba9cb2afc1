// Compilers, jobs, programs and libraries, which classes of the package wrap.
#include <bit>
#include <condition_variable>
#include <mutex>

#include "frontends/python/values.hpp"
#include "frontends/python/waiting.hpp"

namespace preheat::python {
namespace {

/// Carries word of finished jobs from the library's threads to one of Python's.
class Mailbox {
 public:
  void watch(const Job& job, std::uint64_t ticket) const {
    job.on_done([state = state_, ticket] {
      const std::scoped_lock lock(state->mutex);
      state->tickets.push_back(ticket);
      state->arrived.notify_one();
    });
  }

  /// Waits until there are some.
  [[nodiscard]] std::vector<std::uint64_t> take() const {
    const Unlocked unlocked;
    const std::shared_ptr<State> state = state_;  // So that a forked child, which lacks this thread, never destroys it.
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
  Artifact artifact = waiting([&] { return job.get(); });
  issue_log(artifact);
  return artifact;
}

std::vector<Job> submit_all(const Compiler& compiler, const nb::iterable& given) {
  std::vector<Request> requests;
  for (const nb::handle request : given) requests.push_back(read_request(request));
  const Unlocked unlocked;  // Warnings wait for the results: one that raised here would leave the jobs unowned.
  return compiler.submit_all(std::move(requests));
}

void bind_jobs(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def("get", &result_of)
      .def("wait_for",
           [](const Job& self, double seconds) {
             const Unlocked unlocked;
             return self.wait_for(Seconds(seconds));
           })
      .def("done", &Job::done)
      .def("cancel", &Job::cancel);
  nb::class_<Mailbox>(module, "Mailbox").def(nb::init<>()).def("watch", &Mailbox::watch).def("take", &Mailbox::take);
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
             Kernel kernel = waiting([&] { return self.kernel(expression); });
             issue_log(kernel.artifact());
             return kernel;
           })
      .def("kernels",
           [](const Program& self, const std::vector<std::string>& expressions) {
             std::vector<Kernel> kernels = waiting([&] { return self.kernels(expressions); });
             if (!kernels.empty()) issue_log(kernels.front().artifact());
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
             return waiting([&] { return self.precompile(std::move(request)); });
           })
      .def("disassemble",
           [](const Compiler& self, nb::handle given) {
             const std::string code = read_bytes(given, "code");
             return to_str(waiting([&] { return self.disassemble(code); }));
           })
      .def(
          "settings", [](const Compiler& self) { return to_python(self.settings()); },
          nb::sig("def settings(self) -> preheat._values.Settings"))
      .def("default_arch", [](const Compiler& self) { return waiting([&] { return self.default_arch(); }); });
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
