#include "cache/pack/pack_format.hpp"

#include "util/fail.hpp"
#include "util/hash.hpp"

namespace preheat::pack_format {

std::string envelope_key(const std::string& key, const ImageKind& kind) {
  return fmt::format("{} {} {}", key, kind.describe(), kind.cuda_version);
}

FileChecksum file_checksum(const std::function<std::string(std::uint64_t, std::size_t)>& read) {
  constexpr std::size_t piece = 1 << 20;
  std::string bytes = read(0, piece);
  const std::size_t label = bytes.find(checksum_label, page_size);
  if (label > 2 * page_size || bytes.size() < 3 * page_size) reject("it has no checksum");
  FileChecksum sums{label + checksum_label.size(), bytes.substr(label + checksum_label.size(), checksum_digits), {}};
  bytes.replace(sums.offset, checksum_digits, checksum_digits, '0');
  std::uint64_t sum = 0;
  for (std::uint64_t offset = piece; !bytes.empty(); offset += piece) {
    sum = checksum(bytes, sum);
    bytes = read(offset, piece);
  }
  sums.actual = fmt::format("{:016x}", sum);
  return sums;
}

}  // namespace preheat::pack_format
