#include "cache/store/envelope.hpp"

#include <zstd.h>

#include <cstring>

#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

constexpr std::string_view magic = "preheat\1";
constexpr std::size_t head_size = magic.size() + sizeof(std::uint64_t);
/// This is Zstandard's default level.
constexpr int compression_level = 3;

/// At best, Zstandard encodes a block of 128 KiB in 4 bytes. A frame that claims a higher ratio is damaged.
constexpr std::uint64_t max_zstd_ratio = 32768;

}  // namespace

std::string wrap(std::string_view key, std::string_view payload) {
  if (payload.size() > max_stored_bytes / 16 * 15)
    reject("it is larger than the limit of {}", format_bytes(max_stored_bytes / 16 * 15));
  std::string bytes = fmt::format("{:<{}}{}\n", magic, head_size, key);
  const std::size_t start = bytes.size();
  bytes.resize(start + ZSTD_compressBound(payload.size()));
  const std::size_t size =
      ZSTD_compress(&bytes[start], bytes.size() - start, payload.data(), payload.size(), compression_level);
  if (ZSTD_isError(size) != 0) fail(ErrorKind::system, "cannot compress: {}", ZSTD_getErrorName(size));
  bytes.resize(start + size);
  bytes.shrink_to_fit();
  const std::uint64_t sum = checksum(std::string_view(bytes).substr(head_size));
  std::memcpy(&bytes[magic.size()], &sum, sizeof sum);
  return bytes;
}

std::string unwrap(std::string_view key, std::string_view bytes) {
  if (bytes.size() < head_size || !bytes.starts_with(magic))
    reject("it does not start with the magic number of a preheat entry");
  std::uint64_t sum = 0;
  std::memcpy(&sum, &bytes[magic.size()], sizeof sum);
  bytes.remove_prefix(head_size);
  if (sum != checksum(bytes)) reject("its checksum is wrong");
  if (bytes.size() <= key.size() || !bytes.starts_with(key) || bytes[key.size()] != '\n')
    reject("it belongs to another key");
  bytes.remove_prefix(key.size() + 1);

  const std::uint64_t size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size > max_stored_bytes || size > max_zstd_ratio * bytes.size()) reject("it states an impossible size");
  std::string payload(size, '\0');
  if (ZSTD_decompress(payload.data(), payload.size(), bytes.data(), bytes.size()) != size)
    reject("it does not decompress");
  return payload;
}

}  // namespace preheat
