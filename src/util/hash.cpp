#include "util/hash.hpp"

// OpenSSL's deprecated SHA-256 functions need no set-up, whereas its EVP interface reads a configuration file and takes
// locks.
#define OPENSSL_SUPPRESS_DEPRECATED
#define XXH_INLINE_ALL

#include <sys/random.h>
#include <xxhash.h>

#include <array>

#include <openssl/sha.h>

#include "util/fail.hpp"

namespace preheat {

std::string digest(std::string_view bytes) {
  SHA256_CTX context;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(sum.data(), &context);
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : sum) hex.append({digits[byte >> 4], digits[byte & 15]});
  return hex;
}

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string random_name() {
  std::uint64_t value = 0;
  if (::getrandom(&value, sizeof value, 0) != sizeof value) fail_errno("cannot get random bytes");
  return fmt::format("{:016x}", value);
}

}  // namespace preheat
