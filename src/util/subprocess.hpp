#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "util/channel.hpp"

namespace preheat {

/// A spawned program that we talk to over a channel, and that ends when the channel closes. It leads a process group
/// of its own, so Ctrl-C in a terminal does not reach it.
class Subprocess {
 public:
  /// Where the program finds its end of the channel.
  static constexpr int channel_fd = 3;

  Subprocess(const std::filesystem::path& program, const std::vector<std::string>& arguments,
             const std::vector<std::string>& environment);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  /// Returns once the program has ended.
  ~Subprocess();

  /// Waits for the first process to end, as it does at once in a program that forks and leaves the child to go on.
  void reap();

  [[nodiscard]] const Channel& channel() const { return channel_; }

 private:
  Channel channel_;
  pid_t pid_ = 0;
  bool reaped_ = false;
};

/// Adds each string, and then a null, as `exec` takes them.
void append_pointers(std::vector<char*>& pointers, const std::vector<std::string>& strings);
/// A status from `waitpid`, such as "exited with status 3".
std::string describe_exit(int status);

/// The directory of the executable or shared library that holds this code.
std::filesystem::path own_directory();

}  // namespace preheat
