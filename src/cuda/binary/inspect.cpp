// Implements the public `inspect`, which reports the kernels in any kind of device code.
#include <algorithm>
#include <tuple>

#include <preheat/inspect.hpp>

#include "cuda/binary/cubin.hpp"
#include "cuda/binary/formats.hpp"
#include "cuda/binary/ptx.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

/// Inspects code of a known format. Where a fatbin has both cubins and PTX, the kernels are taken from the cubins,
/// which also tell their registers and spills.
Inspection read(std::string_view code, Format format) {
  if (format == Format::cubin) return read_cubin(code);
  if (format == Format::ptx) return read_ptx(code);
  Inspection result{.kind = std::string(to_string(format)), .bytes = code.size()};
  const std::vector<Member> members = members_of(code, format);
  if (format == Format::ltoir) {
    const ImageKind& kind = members.at(0).kind;
    if (kind.target.capability != 0) result.arch = kind.target.real();
    result.cuda_version = kind.cuda_version;
    return result;
  }
  for (const Member& member : members) {
    result.members.push_back(member.kind.describe());
    if (member.code.empty()) continue;
    const bool has_cubin = std::ranges::any_of(members, [&](const Member& other) {
      return other.group == member.group && other.kind.emit == Emit::cubin && !other.code.empty();
    });
    Inspection inner = member.kind.emit == Emit::cubin ? read_cubin(member.code) : read_ptx(member.code);
    if (!inner.ptx_isa.empty()) result.ptx_isa = inner.ptx_isa;
    result.cuda_version = std::max(result.cuda_version, inner.cuda_version);
    if (member.kind.emit == Emit::cubin || !has_cubin)
      std::ranges::move(inner.kernels, std::back_inserter(result.kernels));
  }
  return result;
}

}  // namespace

Inspection inspect(std::string_view code, std::string_view name) {
  const Format format = recognise(code);
  if (code.empty()) reject("{} is empty", name);
  if (format == Format::source)
    reject("{} is no cubin, PTX, LTO-IR, fatbin, object, archive or library; if it is source, compile it first", name);
  Inspection result;
  try {
    result = read(code, format);
  } catch (const Error& error) {
    reject("{} starts as {} does, but {}", name, describe(format), error.message());
  }
  for (KernelReport& kernel : result.kernels) {
    kernel.name = readable_symbol(kernel.symbol);
    name_parameters(kernel.name, kernel.parameters);
  }
  std::ranges::sort(result.kernels, {},
                    [](const KernelReport& kernel) { return std::tie(kernel.symbol, kernel.arch); });
  return result;
}

Inspection inspect(const Artifact& artifact) {
  Inspection result = inspect(artifact.code());
  result.arch = artifact.arch();
  result.cuda_version = artifact.cuda_version();
  for (const auto& named : artifact.kernels()) {
    const Symbol& symbol = named.second;
    if (!symbol.is_kernel) continue;
    const auto found = std::ranges::find(result.kernels, symbol.name, &KernelReport::symbol);
    if (found != result.kernels.end()) {
      found->parameters = symbol.parameters;
    } else if (artifact.emit() == Emit::ltoir) {
      result.kernels.push_back({symbol.name, readable_symbol(symbol.name), artifact.arch(), symbol.parameters});
    }
  }
  return result;
}

}  // namespace preheat
