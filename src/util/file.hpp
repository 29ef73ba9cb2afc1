#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/fd.hpp"

namespace preheat {

namespace fs = std::filesystem;

/// All that is left to read. Throws past `limit`; `what` names the file in errors.
std::string read_all(const Fd& fd, std::uint64_t limit, std::string_view what);
std::string read_file(const fs::path& path, std::uint64_t limit);
/// For the small files of /proc and /sys, whose absence is an answer.
std::string read_file_or_empty(const fs::path& path);

/// Reads until `buffer` is full, the file ends or a read fails, and returns how much came.
std::size_t read_at(int fd, std::span<char> buffer, std::uint64_t offset);
std::string read_part(const Fd& fd, std::uint64_t offset, std::size_t size);
bool write_all(int fd, std::string_view bytes);

/// A hidden name that nobody else will pick, in the same directory.
fs::path temporary_beside(const fs::path& path);

/// Writes a file that appears whole or not at all.
void write_file(const fs::path& path, std::string_view bytes, mode_t mode = 0666);
/// Writes where a user asked: through a link, into a device or a pipe, and in a directory that may be new.
void write_output(const fs::path& path, std::string_view bytes);

/// The paths of a list such as PATH, without empty ones.
std::vector<fs::path> split_paths(std::string_view list, char separator);
/// The names in a directory, sorted; none if it cannot be read.
std::vector<std::string> list_directory(const fs::path& directory);
/// Ignores errors.
void remove_tree(const fs::path& path);
bool is_file(const fs::path& path);
bool is_folder(const fs::path& path);

/// Sets a file's modification time to now.
void touch(const fs::path& path);
/// How many seconds ago a file's timestamp was.
double seconds_since(const timespec& time);

}  // namespace preheat
