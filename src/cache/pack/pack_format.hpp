// A pack is an SQLite database. tests/data/golden/ pins each version; what a release wrote, every later one must read.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "cuda/toolchain/image_choice.hpp"

namespace preheat::pack_format {

constexpr std::int64_t application_id = 0x50724874;  // "PrHt"
constexpr std::int64_t version = 2;                  // PRAGMA user_version
constexpr std::size_t page_size = 4096;

constexpr std::array<std::string_view, 7> schema{
    // One row, on the second page: `checksum_label` and 16 digits; see `whole_checksum`.
    "CREATE TABLE seal(checksum TEXT)",
    // A request key, and the fields (cache/keys/keys.hpp) that it is the digest of.
    "CREATE TABLE requests(key TEXT PRIMARY KEY, fields TEXT) WITHOUT ROWID",
    "CREATE TABLE kernels(expression TEXT, key TEXT, PRIMARY KEY(expression, key)) WITHOUT ROWID",
    // A `PackImage::headers`, in an envelope whose key is "headers". Images share these.
    "CREATE TABLE headers(id INTEGER PRIMARY KEY, listing BLOB)",
    // An artifact (cache/artifact/artifact_format.hpp), in an envelope whose key is `envelope_key`.
    "CREATE TABLE images(id INTEGER PRIMARY KEY, key TEXT, arch TEXT, emit TEXT, cuda_version INTEGER, "
    "headers INTEGER, artifact BLOB)",
    "CREATE INDEX images_by_key ON images(key, arch, emit, cuda_version)",
    // From version 2: a tuning record (cache/artifact/tuning_record.hpp), in an envelope with its key.
    "CREATE TABLE tunings(key TEXT PRIMARY KEY, record BLOB) WITHOUT ROWID"};

/// Each version so far adds to the end of the last one's.
constexpr std::span<const std::string_view> schema_of(std::uint64_t of_version) {
  return std::span(schema).first(of_version == 1 ? 6 : 7);
}

constexpr std::string_view checksum_label = "xxh3:";
constexpr std::size_t checksum_digits = 16;

std::string envelope_key(const std::string& key, const ImageKind& kind);

struct Seal {
  std::uint64_t offset = 0;  ///< Of its digits.
  std::string stated;
  std::string actual;
};

/// XXH3 of each MiB of the file, seeded with that of the last, with the seal's own digits taken as "0".
/// `read(offset, size)` gives fewer bytes only at the end. Throws if there is no seal.
Seal whole_checksum(const std::function<std::string(std::uint64_t, std::size_t)>& read);

}  // namespace preheat::pack_format
