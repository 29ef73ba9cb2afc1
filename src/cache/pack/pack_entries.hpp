// Lists the contents of a pack as the public `PackEntry`.
#pragma once

#include <preheat/pack.hpp>

#include "cache/pack/pack_file.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"

namespace preheat {

/// Returns an entry with the members that the fields of a request key determine: its key, file, kernels and macros.
inline PackEntry describe_request(std::string_view fields) {
  PackEntry entry;
  entry.key = digest(fields);
  for (const auto& [label, value] : parse_fields(fields)) {
    if (label == "file") entry.file = value;
    if (label == "kernel") entry.kernels.emplace_back(value);
    if (label == "define") entry.defines.emplace(value.substr(0, value.find('=')), value.substr(value.find('=') + 1));
  }
  return entry;
}

/// Calls `visit(entry, images, index)` for each image in the pack, in the order of their request keys.
template <class Visit>
void for_each_entry(const PackFile& pack, Visit visit) {
  pack.for_each_request([&](const std::string& key, const std::string& fields) {
    PackEntry entry = describe_request(fields);
    const PackFile::Images images = pack.images_of(key);
    for (std::size_t i = 0; i < images.kinds.size(); ++i) {
      entry.arch = images.kinds[i].target.real();
      entry.emit = images.kinds[i].emit;
      entry.cuda_version = images.kinds[i].cuda_version;
      visit(entry, images, i);
    }
  });
}

}  // namespace preheat
