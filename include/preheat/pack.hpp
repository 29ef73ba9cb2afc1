// Packs are files of kernels compiled ahead of time, which serve requests on a machine that has only the driver.
// docs/packs.md shows how to build and deploy them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/kernel.hpp>
#include <preheat/settings.hpp>

namespace preheat {

/// Describes one compiled image in a pack. A request that was built for several targets has an entry for each.
struct PackEntry {
  std::string key;                             ///< The request key, a digest of the request without its target.
  std::string file;                            ///< The source's name, without its directory.
  std::vector<std::string> kernels;            ///< The expressions of `Request::kernels`.
  std::map<std::string, std::string> defines;  ///< The macros of `Options::defines`.
  std::string arch;                            ///< The target of this image, such as "sm_90".
  Emit emit = Emit::cubin;                     ///< The kind of code.
  int cuda_version = 0;                        ///< The CUDA release that produced it, as 1000 * major + 10 * minor.
};

/// Chooses among the requests in a pack that have a kernel of the same name. An empty field matches any request.
struct PackQuery {
  std::string file{};                            ///< The source's name. Its directory is ignored.
  std::map<std::string, std::string> defines{};  ///< Macros that the request must have; it may have others too.
  std::string key{};                             ///< A prefix of the request key.
  std::string arch{};                            ///< The target to choose an image for. Empty means the current GPU.
};

/// An open pack. Take kernels from it by name with `kernel`, or let it serve ordinary requests with a `PackScope`.
/// Neither needs a compiler, headers or a writable directory.
///
/// Copies are cheap, and safe to share among threads. A damaged pack or a missing kernel is an `Error` of
/// `ErrorKind::pack`.
class Pack {
 public:
  /// Opens a pack file, and checks its size and its tables. Each image is checked when it is read.
  static Pack open(const std::filesystem::path& path);
  /// Opens a pack in memory. `bytes` are not copied and must outlive the pack, which keeps `owner` alive so that you
  /// can ensure that. `name` is what error messages call the pack.
  static Pack from_memory(std::span<const std::byte> bytes, std::string name = "in memory",
                          std::shared_ptr<const void> owner = {});

  /// Lists every image in the pack.
  [[nodiscard]] std::vector<PackEntry> entries() const;
  /// Returns a kernel by the expression that it was requested with, spelled the same way. Exactly one request in the
  /// pack must have that kernel and match `query`. The pack keeps the kernel, so asking again gives the same module.
  [[nodiscard]] Kernel kernel(std::string_view expression, const PackQuery& query = {}) const;
  /// Loads every kernel that has an image for the current GPU, and returns how many there are. Call it to take loading
  /// out of the first launches, as before a graph capture. The pack keeps the kernels loaded.
  std::size_t load_all() const;  // NOLINT(modernize-use-nodiscard): wanted for its effect

 private:
  friend class PackScope;
  class Impl;
  explicit Pack(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

/// Puts a pack in force for as long as this object lives. Every request of the process, on any thread, then tries that
/// pack before those of `Settings::packs`, unless its compiler's `Settings::pack_mode` is `PackMode::off`.
class PackScope {
 public:
  /// With `PackMode::required`, a request that no pack can serve is an error and is not compiled.
  explicit PackScope(const Pack& pack, PackMode mode = PackMode::automatic);

 private:
  std::shared_ptr<void> registration_;
};

/// Builds a pack from the results of all requests that the process submits during the capture, on any thread, whether
/// they are compiled or served from a cache.
class PackCapture {
 public:
  /// Starts a capture, which `finish` will write to `path`.
  explicit PackCapture(const std::filesystem::path& path);

  /// Ends the capture, writes the pack, and returns its number of entries. Wait for your jobs first. If the capture is
  /// destroyed without this call, nothing is written.
  std::size_t finish();

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace preheat
