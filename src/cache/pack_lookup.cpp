#include "cache/pack_lookup.hpp"

#include <algorithm>

#include "cache/keys/keys.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/worker/launcher.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {

bool PackLookup::is_required(const Scopes& scopes) const {
  return config_.pack_mode == PackMode::required || std::ranges::count(scopes, PackMode::required, &Scope::mode) != 0;
}

void PackLookup::report(const Scopes& scopes, const Error& error) {
  if (is_required(scopes)) throw error;
  warnings_.once(error.message(), error.message() + "; going on without it");
}

PackLookup::Packs PackLookup::in_force(const Scopes& scopes) {
  Packs packs;
  if (config_.pack_mode == PackMode::off) return packs;
  for (const Scope& scope : scopes) {
    if (scope.pack && scope.mode != PackMode::off) packs.push_back(scope.pack);
  }
  for (const fs::path& path : config_.packs) {
    try {
      const std::scoped_lock lock(mutex_);
      auto& pack = opened_[path];
      if (!pack) pack = std::make_shared<PackFile>(path);
      packs.push_back(pack);
    } catch (const Error& error) {
      report(scopes, error);
    }
  }
  return packs;
}

int PackLookup::linker_version() {
  const std::scoped_lock lock(mutex_);
  if (linker_version_) return *linker_version_;
  try {
    const fs::path linker = Toolchain::find(config_).cuda.nvjitlink;
    return linker_version_.emplace(linker.empty() ? 0 : query_linker(find_worker(config_), linker).cuda_version);
  } catch (const Error&) {
    return linker_version_.emplace(0);
  }
}

std::optional<PackLookup::Found> PackLookup::find_in(const Packs& packs, const Request& request, const Order& order) {
  const std::string key = request_key(request).digest();
  for (const auto& pack : packs) {
    try {
      const PackFile::Images images = pack->images_of(key);
      const auto best = choose_image(images.kinds, order.wanted);
      if (best) return Found{pack, images, *best, pack->artifact(images, *best)};
    } catch (const Error& error) {
      report(order.scopes, error);
    }
  }
  return std::nullopt;
}

std::optional<PackLookup::Found> PackLookup::find(Order& order) {
  if (order.direct || order.is_part || config_.pack_mode == PackMode::off) return std::nullopt;
  const Request& request = order.unit.request;
  if (const Packs packs = in_force(order.scopes); !packs.empty()) {
    const Timeline::Phase phase(order.unit.timeline, "pack");
    if (request.emit == Emit::ltoir && !is_verbatim(request)) order.wanted.linker_version = linker_version();
    if (auto found = find_in(packs, request, order)) return found;
    // What went to nvcc is packed as a request for nvcc, so that one which names NVRTC never finds it.
    if (request.backend == Backend::automatic) {
      Request for_nvcc = request;
      for_nvcc.backend = Backend::nvcc;
      if (auto found = find_in(packs, for_nvcc, order)) {
        order.unit.record.backend_reason = "it went to nvcc when the pack was made";
        return found;
      }
    }
    order.note("no pack has it");
  }
  if (!is_required(order.scopes)) return std::nullopt;
  const std::string why = explain_miss(order);
  fail(ErrorKind::pack, "a pack is required, and none has {}{}{} for {}: {}", request.name,
       request.kernels.empty() ? "" : " with ", join(request.kernels, ", "), request.options.arch,
       why.empty() ? "no pack is named (PREHEAT_PACK)" : why);
}

std::optional<TuningRecord> PackLookup::find_tuning(const std::string& key) {
  const Scopes scopes = current_scopes();
  for (const auto& pack : in_force(scopes)) {
    try {
      if (std::optional<TuningRecord> record = pack->tuning(key)) return record;
    } catch (const Error& error) {
      report(scopes, error);
    }
  }
  return std::nullopt;
}

std::string PackLookup::explain_miss(const Order& order) {
  const Packs packs = in_force(order.scopes);
  const Fields key = request_key(order.unit.request);
  Nearest nearest(key.text());
  for (const auto& pack : packs) {
    try {
      const PackFile::Images images = pack->images_of(key.digest());
      if (!images.ids.empty())
        return fmt::format("{} has the request, and differs in target: {}", pack->name(),
                           images.objections(order.wanted));
      pack->check_whole();  // A damaged index looks like a miss.
      pack->for_each_request([&](const std::string& /*key*/, const std::string& fields) { nearest.consider(fields); });
    } catch (const Error& error) {
      return error.message();
    }
  }
  const std::string described = nearest.describe();
  return described.empty() && !packs.empty() ? "the packs are empty" : described;
}

}  // namespace preheat
