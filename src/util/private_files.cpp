#include "util/private_files.hpp"

#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

bool is_private(const struct stat& status) {
  return status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool is_local(const fs::path& directory) {
  constexpr std::array<std::uint32_t, 13> network_file_systems{
      0x6969,      // NFS
      0x517B,      // SMB
      0xFE534D42,  // SMB2
      0xFF534D42,  // CIFS
      0x0BD00BD0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x00C36400,  // Ceph
      0x5346414F,  // AFS
      0x6B414653,  // kAFS
      0xAAD7AAEA,  // PanFS
      0x18031977,  // Weka
      0x65735546,  // FUSE, which mostly fronts an object store
  };
  struct statfs status{};
  return ::statfs(directory.c_str(), &status) == 0 &&
         std::ranges::find(network_file_systems, static_cast<std::uint32_t>(status.f_type)) ==
             network_file_systems.end();
}

/// The checksum also covers the names of the file and its directory, so that one file copied over another is detected.
std::string checksum_line(const fs::path& path, std::string_view bytes) {
  const fs::path name = path.parent_path().filename() / path.filename();
  return fmt::format("{:016x}\n", checksum(bytes, checksum(name.native())));
}

}  // namespace

fs::path temporary_directory() {
  const fs::path named = environment_variable("TMPDIR");
  return named.is_absolute() ? named : "/tmp";
}

void require_private_directory(const fs::path& directory) {
  std::error_code ignored;
  fs::create_directories(directory.parent_path(), ignored);
  struct stat status{};
  if ((::mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) || ::stat(directory.c_str(), &status) != 0 ||
      ::access(directory.c_str(), W_OK) != 0) {
    fail_errno("cannot write to {}", directory.native());
  }
  if (!S_ISDIR(status.st_mode)) fail(ErrorKind::system, "{} is not a directory", directory.native());
  if (!is_private(status)) fail(ErrorKind::system, "other users can write to {}", directory.native());
  if (!is_local(directory)) fail(ErrorKind::system, "{} is not on a local file system", directory.native());
}

Fd open_private(const fs::path& path) {
  Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status)) return {};
  return fd;
}

void write_checksummed(const fs::path& path, std::string_view bytes) {
  write_file(path, checksum_line(path, bytes).append(bytes), 0600);
}

std::optional<std::string> read_checksummed(const fs::path& path) {
  const Fd fd = open_private(path);
  if (!fd) return std::nullopt;
  try {
    std::string bytes = read_all(fd, 256 << 20, path.native());
    const std::size_t start = bytes.find('\n') + 1;
    if (bytes.substr(0, start) != checksum_line(path, std::string_view(bytes).substr(start))) return std::nullopt;
    return bytes.erase(0, start);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace preheat
