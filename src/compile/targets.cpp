#include "compile/targets.hpp"

#include <algorithm>

#include "compile/link/inputs.hpp"
#include "compile/request/flags.hpp"
#include "util/fail.hpp"

namespace preheat {

std::string targets_of_fatbin(const Request& request, GpuFinder& gpus) {
  std::vector<ListedTarget> targets = parse_targets(request.options.arch.empty() ? "native" : request.options.arch);
  for (ListedTarget& each : targets) {
    if (each.is_native()) each.target = target_for_inputs(request, {gpus.find().capability, {}});
  }
  return format_targets(targets);
}

WantedImage choose_target(const Request& request, GpuFinder& gpus) {
  std::vector<ListedTarget> targets = parse_targets(request.options.arch);
  const bool native = targets.empty() || std::ranges::any_of(targets, &ListedTarget::is_native);
  if (!native && std::ranges::count(targets, targets[0].target, &ListedTarget::target) == std::ssize(targets))
    return {targets[0].target, request.emit};

  // A build's flags name every GPU that it is shipped for. Of those, one image can only be for the GPU at hand.
  GpuInfo gpu;
  try {
    gpu = gpus.find();
  } catch (const Error&) {
    if (request.emit == Emit::library) targets = gencode_targets(request.options);
    if (targets.empty() || (native && request.emit != Emit::library)) throw;
    if (request.emit == Emit::library) return {targets[0].target, request.emit};
    reject(
        "{} names several targets ({}), and there is no GPU to choose by; name one with --arch, or ask for all with "
        "--emit fatbin",
        request.name, request.options.arch);
  }
  WantedImage device{target_for_inputs(request, {gpu.capability, {}}), request.emit, false, gpu.driver_version};
  if (native) return device;
  std::vector<ImageKind> kinds(targets.size());
  std::ranges::transform(targets, kinds.begin(), [](const ListedTarget& each) {
    return ImageKind{each.target, each.ptx ? Emit::ptx : Emit::cubin};
  });
  const auto best = choose_image(kinds, {.target = {gpu.capability, {}}, .named = false});
  if (!best)
    reject("none of the targets of {} ({}) suits the GPU, an sm_{}", request.name, request.options.arch,
           gpu.capability);
  const ListedTarget& chosen = targets[*best];
  return chosen.ptx && chosen.target.suffix.empty() ? device : WantedImage{chosen.target, request.emit};
}

}  // namespace preheat
