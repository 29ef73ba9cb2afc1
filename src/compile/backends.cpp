#include "compile/backends.hpp"

#include <fmt/core.h>

#include "compile/fatbin/fatbin_action.hpp"
#include "compile/link/inputs.hpp"
#include "compile/link/link_action.hpp"
#include "compile/nvcc/nvcc_action.hpp"
#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/nvrtc_action.hpp"
#include "compile/request/flags.hpp"
#include "compile/request/request.hpp"
#include "compile/targets.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {

std::unique_ptr<Action> Backends::make_action(Request request, const std::shared_ptr<const Submission>& submission,
                                              const std::shared_ptr<PchBatch>& batch) {
  request = normalise(std::move(request));
  if (request.emit == Emit::fatbin) {
    request.options.arch = targets_of_fatbin(request, gpus_);
    return std::make_unique<FatbinAction>(std::move(request));
  }
  const ActionContext context{services_, submission, choose_target(request, gpus_)};
  request = for_target(std::move(request), {context.image.target});
  if (is_link(request)) return std::make_unique<LinkAction>(std::move(request), context);
  switch (request.backend) {
    case Backend::automatic:  // It starts with NVRTC, which hands the request over if it must.
    case Backend::nvrtc:
      return std::make_unique<NvrtcAction>(std::move(request), context, nvrtc_, batch);
    case Backend::nvcc:
      return std::make_unique<NvccAction>(std::move(request), context);
  }
  reject("Request::backend is {}, which is no back end", static_cast<int>(request.backend));
}

ActionFactory Backends::factory(const std::shared_ptr<const Submission>& submission) {
  return [this, submission, batch = std::make_shared<PchBatch>()](Request request) {
    return make_action(std::move(request), submission, batch);
  };
}

std::string preheat_build_id() {
  const Request plain{.options = {.arch = "sm_90"}};
  const std::string defaults = join(compiler_flags(plain, CallStyle::managed, {}, {}), " ").append(probe_header());
  return fmt::format("{} {:.12}", worker_version(), digest(defaults));
}

}  // namespace preheat
