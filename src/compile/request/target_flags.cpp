// The part of flags.hpp that handles the flags which name targets: -arch, -code and -gencode.
#include <algorithm>

#include "compile/request/flags.hpp"
#include "cuda/toolchain/image_choice.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// One -gencode: the source is compiled for `architecture`, and that PTX is kept or assembled for each of `codes`.
struct Gencode {
  Target architecture;
  std::vector<ListedTarget> codes;

  [[nodiscard]] bool makes(const Target& target) const {
    return std::ranges::count(codes, target, &ListedTarget::target) != 0;
  }
  /// Returns whether some code is for another architecture than the PTX. NVRTC cannot do that, so it needs nvcc.
  [[nodiscard]] bool crosses_architectures() const {
    return std::ranges::any_of(codes, [&](const ListedTarget& code) { return code.target != architecture; });
  }
};

Gencode parse_gencode(std::string text) {
  std::erase_if(text, [](char c) { return contains("[]\"'\\ ", {&c, 1}); });
  Gencode gencode;
  bool is_architecture = false;
  for (std::string_view item : split(text, ',')) {
    if (item.starts_with("arch=") || item.starts_with("code=")) {
      is_architecture = item.starts_with("arch=");
      item.remove_prefix(5);
    }
    if (item.starts_with("lto_")) item.remove_prefix(4);
    if (is_architecture) {
      gencode.architecture = Target::parse(item);
    } else {
      std::ranges::copy(parse_targets(item), std::back_inserter(gencode.codes));
    }
  }
  if (gencode.architecture.capability == 0 || gencode.codes.empty())
    reject("-gencode is '{}'; expected one such as arch=compute_90,code=sm_90", text);
  return gencode;
}

Flag gencode_flag(std::string_view architecture, std::string_view codes) {
  return parse_flags(std::vector{fmt::format("-gencode=arch={},code=[{}]", architecture, codes)}).front();
}

/// Removes the -arch flags, and turns each -code into the -gencode that it stands for. Returns the targets of an -arch
/// that comes with no -code.
std::vector<ListedTarget> take_arch_and_code(std::vector<Flag>& flags, Emit emit) {
  std::string arch;
  for (const Flag& flag : flags) {
    if (!flag.is("--gpu-architecture")) continue;
    // -arch=all asks for every GPU, but a single cubin has one target, so it is built for the GPU at hand.
    const bool all = flag.value == "all" || flag.value == "all-major";
    if (all && (emit == Emit::fatbin || emit == Emit::library))
      reject("a {} needs its targets named, and not -arch={}; say --arch sm_80,sm_90 or the like", to_string(emit),
             flag.value);
    const std::string named = all ? "native" : flag.value;
    if (parse_targets(named).empty()) reject("the flag {} needs a value", flag.spelling());
    if (!arch.empty() && parse_targets(arch).at(0).target != parse_targets(named).at(0).target)
      reject("the target is {}, but a flag asks for {}", arch, named);
    arch = named;
  }
  std::erase_if(flags, [](const Flag& flag) { return flag.is("--gpu-architecture"); });
  if (find_flag(flags, "--gpu-code") == nullptr) {
    std::vector<ListedTarget> targets = parse_targets(arch);
    // To nvcc, -arch=sm_90 means the PTX as well.
    if (emit == Emit::fatbin && targets.size() == 1 && !targets[0].is_native())
      targets.push_back({targets[0].target, true});
    return targets;
  }
  if (arch.empty()) reject("the flag -code needs an -arch, such as -arch=compute_90");
  for (Flag& flag : flags) {
    if (flag.is("--gpu-code")) flag = gencode_flag(arch, flag.value);
  }
  return {};
}

using Targets = std::vector<ListedTarget>;

/// Throws if both the options (`given`) and the flags name targets, and they have none in common. A build that ships
/// PTX means it for later GPUs as well, so the PTX among `gencodes` agrees with those too.
void require_agreement(const Targets& given, const Targets& flagged, const Targets& gencodes) {
  const auto is_flagged = [&](const ListedTarget& each) {
    const auto is_same = [&](const ListedTarget& code) { return code.is_native() || code.target == each.target; };
    const auto serves = [&](const ListedTarget& code) {
      return code.ptx && ImageKind{code.target, Emit::ptx}.runs_on(each.target.capability);
    };
    return each.is_native() || std::ranges::any_of(flagged, is_same) || std::ranges::any_of(gencodes, serves);
  };
  if (!given.empty() && !flagged.empty() && std::ranges::none_of(given, is_flagged))
    reject("the target is {}, but a flag asks for {}", format_targets(given), format_targets(flagged));
}

/// Returns the targets that the -gencode flags name, and removes those flags that nvcc need not see.
Targets take_gencodes(std::vector<Flag>& flags, const Request& request) {
  Targets targets;
  std::erase_if(flags, [&](const Flag& flag) {
    if (!flag.is("--generate-code")) return false;
    const Gencode gencode = parse_gencode(flag.value);
    if (request.emit == Emit::fatbin && contains(flag.value, "lto_"))
      reject("the flag -gencode {} asks for LTO-IR, which preheat's fatbins do not hold; see --emit ltoir", flag.value);
    std::ranges::copy(gencode.codes, std::back_inserter(targets));
    // A request that names nvcc keeps these flags, because existing packs have them in its key.
    return !gencode.crosses_architectures() && (request.backend != Backend::nvcc || request.emit == Emit::fatbin);
  });
  return targets;
}

/// Turns all targets but the first into -gencode flags. A library is one nvcc build, which holds the code for each of
/// them.
void keep_one_target(Targets& targets, std::vector<Flag>& flags) {
  for (; targets.size() > 1; targets.pop_back()) {
    const ListedTarget& last = targets.back();
    if (!last.is_native()) flags.push_back(gencode_flag(last.target.virtual_name(), last.name()));
  }
}

}  // namespace

void absorb_targets(Request& request, std::vector<Flag>& flags) {
  Targets targets = parse_targets(request.options.arch);
  const Flag* arch_flag = find_flag(flags, "--gpu-architecture");
  const std::string spelled = arch_flag != nullptr ? arch_flag->value : request.options.arch;
  Targets flagged = take_arch_and_code(flags, request.emit);
  const Targets gencodes = request.emit == Emit::library ? Targets() : take_gencodes(flags, request);
  std::ranges::copy(gencodes, std::back_inserter(flagged));

  if (request.emit == Emit::fatbin) {
    std::ranges::copy(flagged, std::back_inserter(targets));
  } else {
    require_agreement(targets, flagged, gencodes);
    if (!flagged.empty() && (targets.empty() || targets[0].is_native())) targets = std::move(flagged);
  }
  if (request.emit == Emit::library) keep_one_target(targets, flags);
  const bool only_native = std::ranges::all_of(targets, &ListedTarget::is_native);
  request.options.arch = only_native ? "" : format_targets(targets);
  // A lone target keeps its spelling, which the keys of tuning records hold.
  if (targets.size() == 1 && !only_native && !spelled.starts_with("all") && parse_targets(spelled) == targets)
    request.options.arch = spelled;
}

Request for_target(Request request, const ListedTarget& target) {
  request.options.arch = target.target.real();
  if (request.emit == Emit::fatbin) request.emit = target.ptx ? Emit::ptx : Emit::cubin;
  erase_flags(request.options.flags, [&](const Flag& flag) {
    const bool for_another = flag.is("--generate-code") && request.backend != Backend::nvcc &&
                             !parse_gencode(flag.value).makes(target.target);
    return for_another || flag.is("--fatbin");
  });
  return request;
}

Target virtual_target(const Options& options, const Target& target) {
  for (const Flag& flag : parse_flags(options.flags)) {
    if (!flag.is("--generate-code")) continue;
    if (const Gencode gencode = parse_gencode(flag.value); gencode.makes(target)) return gencode.architecture;
  }
  return target;
}

std::vector<ListedTarget> gencode_targets(const Options& options) {
  std::vector<ListedTarget> targets;
  for (const Flag& flag : parse_flags(options.flags)) {
    if (flag.is("--generate-code")) std::ranges::copy(parse_gencode(flag.value).codes, std::back_inserter(targets));
  }
  return targets;
}

}  // namespace preheat
