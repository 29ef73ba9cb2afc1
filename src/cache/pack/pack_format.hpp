// The file format of a pack, which is an SQLite database with the tables below.
//
// A "request" is what a user asked for, whatever the target. Each of its "images" is one build of it, such as the cubin
// for sm_90. SQLite has no checksums, so each blob is in an envelope (cache/store/envelope.hpp), and the table `seal`
// holds a checksum of the whole file.
//
// Every release must read the packs of all earlier ones. A change needs a new version, and a golden file for it in
// tests/data/golden/.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "cuda/toolchain/image_choice.hpp"

namespace preheat::pack_format {

constexpr std::int64_t application_id = 0x50724874;  // These are the letters "PrHt".
constexpr std::int64_t version = 2;                  // This is stored as PRAGMA user_version.
constexpr std::size_t page_size = 4096;

/// A reader compares these statements with the file's, character by character, so they must not be reformatted.
constexpr std::array<std::string_view, 7> schema{
    // This table has one row, which lies on the second page: `checksum_label` and 16 digits. See `file_checksum`.
    "CREATE TABLE seal(checksum TEXT)",
    // Each row has a request key, and the fields (cache/keys/keys.hpp) of which it is the digest.
    "CREATE TABLE requests(key TEXT PRIMARY KEY, fields TEXT) WITHOUT ROWID",
    // This table finds requests by the name of a kernel, for callers that have no source.
    "CREATE TABLE kernels(expression TEXT, key TEXT, PRIMARY KEY(expression, key)) WITHOUT ROWID",
    // Each row has a `PackImage::headers`, in an envelope with the key "headers". Several images can share a row.
    "CREATE TABLE headers(id INTEGER PRIMARY KEY, listing BLOB)",
    // Each row has an artifact (cache/artifact/artifact_format.hpp), in an envelope whose key is `envelope_key`.
    "CREATE TABLE images(id INTEGER PRIMARY KEY, key TEXT, arch TEXT, emit TEXT, cuda_version INTEGER, "
    "headers INTEGER, artifact BLOB)",
    "CREATE INDEX images_by_key ON images(key, arch, emit, cuda_version)",
    // Version 2 added this table. Each row has a tuning record (cache/artifact/tuning_record.hpp) in an envelope.
    "CREATE TABLE tunings(key TEXT PRIMARY KEY, record BLOB) WITHOUT ROWID"};

/// Returns the schema of a version. So far, each version has only appended to the schema of the one before.
constexpr std::span<const std::string_view> schema_of(std::uint64_t of_version) {
  return std::span(schema).first(of_version == 1 ? 6 : 7);
}

constexpr std::string_view checksum_label = "xxh3:";
constexpr std::size_t checksum_digits = 16;

/// Returns the key of an image's envelope. It includes the image's kind, so that a damaged row cannot pass one image
/// off as another.
std::string envelope_key(const std::string& key, const ImageKind& kind);

struct FileChecksum {
  std::uint64_t offset = 0;  ///< The offset of the checksum's digits in the file.
  std::string stated;        ///< The digits that the file holds.
  std::string actual;        ///< The digits that it should hold.
};

/// Computes the checksum of a whole pack, and finds the one that it states. The checksum is the XXH3 of each MiB in
/// turn, seeded with that of the previous one, with the stated digits replaced by "0". `read(offset, size)` may return
/// fewer bytes only at the end of the file. Throws if the file states no checksum.
FileChecksum file_checksum(const std::function<std::string(std::uint64_t, std::size_t)>& read);

}  // namespace preheat::pack_format
