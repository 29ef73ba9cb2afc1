#include "compile/link/inputs.hpp"

#include <algorithm>
#include <map>

#include "compile/link/device_runtime.hpp"
#include "cuda/toolchain/options.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// An input's images, by `Member::group`. The images of one group are alternative forms of the same code, such as the
/// targets of one fatbin, and the linker picks one of them.
using Groups = std::map<std::size_t, std::vector<Member>>;

Groups groups_of(const std::string& name, std::string_view bytes, Format format) {
  Groups groups;
  try {
    for (Member& member : members_of(bytes, format)) groups[member.group].push_back(std::move(member));
  } catch (const Error& error) {
    reject("{} starts as {} does, but {}", name, describe(format), error.message());
  }
  return groups;
}

Groups groups_of(const LinkInput& input) { return groups_of(input.name, input.bytes, input.format); }

bool is_ltoir(const Member& member) { return member.kind.emit == Emit::ltoir; }

bool is_linkable_for(const Member& member, const Target& target) {
  const Target& own = member.kind.target;
  // The linker compiles PTX for the link's target, which must then have the instructions of its suffix.
  const bool keeps_suffix =
      member.kind.emit == Emit::cubin || own.suffix.empty() || target.suffix == "a" || own.suffix == target.suffix;
  return own.capability == 0 || (member.kind.runs_on(target.capability) && keeps_suffix);
}

}  // namespace

bool is_link(const Request& request) {
  return !request.inputs.empty() || !request.options.link_flags.empty() ||
         (request.options.lto && request.emit != Emit::ltoir);
}

Request compile_request_for(const Request& request, const Input* input) {
  Request part{.source = input != nullptr ? input->bytes : request.source,
               .name = input != nullptr ? input->name : request.name,
               .headers = request.headers,
               .options = request.options,
               .emit = request.options.lto ? Emit::ltoir : Emit::cubin,
               .directory = request.directory,
               .reuse_preamble = request.reuse_preamble,
               .timeout = request.timeout,
               .backend = request.backend};
  if (input == nullptr) {
    part.kernels = request.kernels;
    part.facts = request.facts;
  }
  part.options.relocatable = !request.options.lto;  // LTO-IR is always relocatable.
  part.options.lto = false;
  part.options.link_flags.clear();
  // Flags that choose the kind of output describe the result of the link, and not its parts.
  erase_flags(part.options.flags, [](const Flag& flag) {
    return flag.has(trait::build_step) || flag.is("--device-w") || flag.is("--relocatable-device-code") ||
           names_device_runtime(flag);
  });
  return part;
}

Target target_for_inputs(const Request& request, const Target& device) {
  Target target = device;
  for (const Input& input : request.inputs) {
    const Format format = recognise(input.bytes);
    if (format == Format::source) continue;
    for (const auto& group : groups_of(input.name, input.bytes, format)) {
      for (const Member& member : group.second) {
        const Target& own = member.kind.target;
        if (!own.suffix.empty() && target.suffix != "a" && member.kind.runs_on(device.capability))
          target.suffix = own.suffix;
      }
    }
  }
  return target;
}

void check_input(const LinkInput& input, const Target& target, bool alone) {
  if (input.format == Format::library)
    reject("{} is {}, which cannot be linked into device code", input.name, describe(input.format));
  const Groups groups = groups_of(input);
  if (groups.empty()) reject("{} is {} with no device code", input.name, describe(input.format));
  for (const auto& group : groups) {
    const std::vector<Member>& members = group.second;
    if (std::ranges::none_of(members, [&](const Member& member) { return is_linkable_for(member, target); })) {
      std::vector<std::string> kinds(members.size());
      std::ranges::transform(members, kinds.begin(), [](const Member& member) { return member.kind.describe(); });
      reject("{} holds {}, and the link is for {}; make them agree", input.name, join(kinds, ", "), target.real());
    }
    if (std::ranges::any_of(members, &Member::finished) && (!alone || input.format != Format::cubin)) {
      reject("{} holds finished code, which cannot be linked; compile it with -rdc=true, or to LTO-IR", input.name);
    }
  }
}

bool has_ltoir(const LinkInput& input) {
  return std::ranges::all_of(groups_of(input),
                             [](const auto& group) { return std::ranges::any_of(group.second, is_ltoir); });
}

bool needs_lto(const LinkInput& input) {
  return std::ranges::any_of(groups_of(input),
                             [](const auto& group) { return std::ranges::all_of(group.second, is_ltoir); });
}

}  // namespace preheat
