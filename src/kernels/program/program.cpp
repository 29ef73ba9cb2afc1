#include <algorithm>
#include <map>

#include <preheat/program.hpp>

#include "cache/pack/scopes.hpp"
#include "compile/request/request.hpp"
#include "cuda/driver/driver.hpp"
#include "util/fork.hpp"

namespace preheat {

class Program::Impl {
 public:
  Impl(Request request, Compiler compiler) : pattern_(normalise(std::move(request))), compiler_(std::move(compiler)) {}

  [[nodiscard]] Program linked_with(std::vector<Input> dependencies) const {
    Request request = pattern_;
    std::ranges::move(dependencies, std::back_inserter(request.inputs));
    return Program(std::move(request), compiler_);
  }

  [[nodiscard]] Request request(const std::vector<std::string>& expressions) const {
    Request request = pattern_;
    for (const std::string& expression : expressions) {
      std::erase(request.kernels, expression);
      request.kernels.push_back(expression);
    }
    return request;
  }

  /// The path of a kernel that is asked for before each launch: it allocates nothing.
  Kernel kernel(std::string_view expression) {
    const int capability = pattern_.options.arch.empty() ? Driver::current_gpu().value_or(GpuFacts{}).capability : 0;
    const std::uint64_t captures = captures_begun();
    std::unique_lock lock(process_mutex());
    auto& known = shortcuts_[capability];
    if (const auto found = known.find(expression); found != known.end() && found->second.captures == captures) {
      return found->second.kernels.front();
    }
    lock.unlock();
    const Built built{kernels({std::string(expression)}), captures};
    lock.lock();
    return known.insert_or_assign(std::string(expression), built).first->second.kernels.front();
  }

  std::vector<Kernel> kernels(const std::vector<std::string>& expressions) {
    // With no target named, a program serves each kind of device that it is asked on.
    Wanted wanted{pattern_.options.arch.empty() ? compiler_.default_arch() : pattern_.options.arch, expressions};
    const std::uint64_t captures = captures_begun();
    std::unique_lock lock(process_mutex());
    if (const auto found = built_.find(wanted); found != built_.end() && found->second.captures == captures)
      return found->second.kernels;
    lock.unlock();
    const Built built{build(expressions), captures};
    lock.lock();
    Built& first =
        built_.try_emplace(std::move(wanted), built).first->second;  // All who ask get the first that was built.
    first.captures = captures;
    return first.kernels;
  }

 private:
  using Wanted = std::pair<std::string, std::vector<std::string>>;  ///< A target, and expressions.
  struct Built {
    std::vector<Kernel> kernels;
    std::uint64_t captures = 0;  ///< How many had begun when they were last requested.
  };

  [[nodiscard]] std::vector<Kernel> build(const std::vector<std::string>& expressions) const {
    const Artifact artifact = compiler_.compile(request(expressions));
    std::vector<Kernel> kernels;
    kernels.reserve(expressions.size());
    for (const std::string& expression : expressions) kernels.emplace_back(artifact, expression, compiler_);
    return kernels;
  }

  Request pattern_;
  Compiler compiler_;
  std::map<Wanted, Built> built_;                                       // Both are guarded by `process_mutex`.
  std::map<int, std::map<std::string, Built, std::less<>>> shortcuts_;  ///< By the current context's capability, or 0.
};

Program::Program(Request request, Compiler compiler)
    : impl_(std::make_shared<Impl>(std::move(request), std::move(compiler))) {}

Program Program::from_file(const std::filesystem::path& path, Options options, Compiler compiler) {
  Request request = Request::from_file(path);
  request.options = std::move(options);
  return Program(std::move(request), std::move(compiler));
}

Program Program::from_source(std::string source, Options options, Compiler compiler) {
  return Program({.source = std::move(source), .options = std::move(options)}, std::move(compiler));
}

Program Program::linked_with(std::vector<Input> dependencies) const {
  return impl_->linked_with(std::move(dependencies));
}

Kernel Program::kernel(std::string_view expression) const { return impl_->kernel(expression); }

Request Program::request(std::string_view expression) const { return impl_->request({std::string(expression)}); }

std::vector<Kernel> Program::kernels(const std::vector<std::string>& expressions) const {
  return impl_->kernels(expressions);
}

}  // namespace preheat
