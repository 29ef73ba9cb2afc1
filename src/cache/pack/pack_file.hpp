// Reads a pack. pack_format.hpp describes the file.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/artifact/tuning_record.hpp"
#include "cache/pack/database.hpp"
#include "cache/pack/pack_image.hpp"
#include "cuda/toolchain/image_choice.hpp"
#include "util/file.hpp"

namespace preheat {

/// An open pack, which any thread may use, and a forked child too. The file is untrusted, and every fault in it is
/// thrown as an `ErrorKind::pack` that names it.
///
/// Opening a large pack does not read all of it. Instead, whatever is read is checked then: a request against its key,
/// and an image against the checksum and the key of its envelope. So damage can cause an error or a miss, but cannot
/// serve the wrong code.
class PackFile {
 public:
  /// The images of one request, as two parallel lists.
  struct Images {
    std::string key;
    std::vector<std::int64_t> ids;
    std::vector<ImageKind> kinds;

    /// Says for each image why it cannot serve `wanted`.
    [[nodiscard]] std::string mismatches(const WantedImage& wanted) const;
  };

  explicit PackFile(const fs::path& path);
  /// Opens a pack in memory. `bytes` must outlive this object, unless `owner` keeps them alive.
  PackFile(std::string name, std::string_view bytes, std::shared_ptr<const void> owner = {});

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Returns the images of a request key. There are none if the pack does not have the request.
  [[nodiscard]] Images images_of(const std::string& key) const;
  [[nodiscard]] Artifact::Contents artifact(const Images& images, std::size_t index) const;
  [[nodiscard]] PackImage image(const Images& images, std::size_t index) const;

  /// Returns the fields of which a request key is the digest.
  [[nodiscard]] std::string fields_of(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys_with_kernel(std::string_view expression) const;
  void for_each_request(const std::function<void(const std::string& key, const std::string& fields)>& visit) const;

  [[nodiscard]] std::optional<TuningRecord> tuning(const std::string& key) const;
  [[nodiscard]] std::vector<TuningRecord> tunings() const;

  /// Reads the whole file, and throws unless its checksum is right.
  void verify_checksum() const;
  /// Does the same, and also checks SQLite's structures, the references between tables, and the tuning records.
  void check_structure() const;

  /// Hands over an artifact that `Pack::load_all` has loaded on the GPU. The first request that is served this image
  /// takes it with `take_offered`, and so gets the loaded module and its variables, and not a second copy.
  void offer(std::int64_t id, std::shared_ptr<const Artifact::Contents> contents) const;
  [[nodiscard]] std::shared_ptr<const Artifact::Contents> take_offered(std::int64_t id) const;

 private:
  void open(const std::function<Database()>& open_database, std::uint64_t size);
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const;
  /// Returns the result of `use()`, and rethrows any other kind of `Error` as damage to this pack.
  template <class Use>
  auto with_damage_errors(Use use) const;

  std::string name_;
  Fd fd_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  std::uint64_t version_ = 0;
  std::unique_ptr<Database> database_;
  mutable std::map<std::int64_t, std::shared_ptr<const Artifact::Contents>> offered_;  ///< `process_mutex` guards it.
};

}  // namespace preheat
