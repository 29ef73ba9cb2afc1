#include "compile/action/source_action.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace preheat {

PackSearch SourceAction::pack_search(const WaitOptions& wait_options) const {
  PackSearch search = Action::pack_search(wait_options);
  search.image = context_.image;
  // LTO-IR is of use only to a linker that is at least as new as its compiler.
  if (request().emit == Emit::ltoir) search.image.linker_version = services().linker_version(wait_options);
  // What went to nvcc is packed as a request for nvcc, so that a request which names NVRTC never finds it.
  if (request().backend == Backend::automatic) {
    const auto key_for_nvcc = [this] { return request_key(request(), backend_label(Backend::nvcc)); };
    search.keys.push_back({key_for_nvcc, "it went to nvcc when the pack was made"});
  }
  return search;
}

BuildKey SourceAction::compile_key(std::string_view backend, const Fields& compiler) const {
  std::vector<Flag> flags = parse_flags(request().options.flags);
  std::ranges::move(flags_in_variable(submission().environment, "NVRTC_APPEND_FLAGS"), std::back_inserter(flags));
  // Under NVRTC, nvcc's own flags do nothing.
  if (request().backend != Backend::nvcc)
    std::erase_if(flags, [](const Flag& flag) { return flag.has(trait::nvcc_only); });
  // Such a flag makes the compiler read or write files that it does not show us, or print what differs each time.
  if (const Flag* flag = find_flag(flags, trait::no_cache))
    return {.fields = {}, .uncacheable_reason = fmt::format("the flag {} rules out caching", flag->spelling())};
  const auto fields = [this, backend, compiler] { return preheat::build_key(request(), backend, roots(), compiler); };
  return {fields, request().emit, request().kernels};
}

void SourceAction::warn_of_unwritten_files() const {
  for (const Flag& flag : parse_flags(request().options.flags)) {
    if (!flag.has(trait::ignored_output) || (request().backend == Backend::nvcc && !flag.has(trait::build_step)))
      continue;
    services().warnings().once(
        std::string(flag.spec->name),
        fmt::format("the flag {} is ignored: preheat writes no file but its own output", flag.spelling()));
  }
}

}  // namespace preheat
