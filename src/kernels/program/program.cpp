// Implements `Program`, which remembers the kernels that it has compiled.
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

  /// Returns the pattern with `expressions` at the end of its kernels. A `Tuner` launches the last of them.
  [[nodiscard]] Request request(const std::vector<std::string>& expressions) const {
    Request request = pattern_;
    for (const std::string& expression : expressions) {
      std::erase(request.kernels, expression);
      request.kernels.push_back(expression);
    }
    return request;
  }

  /// Callers may ask for a kernel before every launch, so a hit here allocates nothing. That is why it has a map of its
  /// own in front of `kernels`, whose key is made of strings.
  Kernel kernel(std::string_view expression) {
    const int capability = pattern_.options.arch.empty() ? Driver::current_gpu().value_or(GpuInfo{}).capability : 0;
    const std::uint64_t captures = captures_begun();
    std::unique_lock lock(process_mutex());
    auto& known = by_expression_[capability];
    if (const auto found = known.find(expression); found != known.end() && found->second.captures == captures) {
      return found->second.kernels.front();
    }
    lock.unlock();
    const Built built{kernels({std::string(expression)}), captures};
    lock.lock();
    return known.insert_or_assign(std::string(expression), built).first->second.kernels.front();
  }

  std::vector<Kernel> kernels(const std::vector<std::string>& expressions) {
    // A program that names no target compiles for each kind of device that it is asked on.
    BuildKey key{pattern_.options.arch.empty() ? compiler_.default_arch() : pattern_.options.arch, expressions};
    const std::uint64_t captures = captures_begun();
    std::unique_lock lock(process_mutex());
    if (const auto found = built_.find(key); found != built_.end() && found->second.captures == captures)
      return found->second.kernels;
    lock.unlock();
    const Built built{build(expressions), captures};
    lock.lock();
    // Keep the kernels that were built first, so that every caller shares one module and its global variables.
    Built& first = built_.try_emplace(std::move(key), built).first->second;
    first.captures = captures;
    return first.kernels;
  }

 private:
  using BuildKey = std::pair<std::string, std::vector<std::string>>;  ///< The target and the expressions.
  struct Built {
    std::vector<Kernel> kernels;
    /// The value of `captures_begun()` when the kernels were last requested. If a `PackCapture` has begun since, they
    /// are requested again, or the capture would miss them.
    std::uint64_t captures = 0;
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
  // Both maps are guarded by `process_mutex`.
  std::map<BuildKey, Built> built_;
  /// The results of `kernel`, by compute capability and then by expression. The capability is 0 if the program names a
  /// target or no context is current.
  std::map<int, std::map<std::string, Built, std::less<>>> by_expression_;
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
