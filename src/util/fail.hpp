// Throws `preheat::Error` with a formatted message. A message says what failed, what was expected and what to do.
//
// Parsers of stored bytes do not know which file they are reading. They throw a clause such as "its checksum is wrong",
// and the caller that knows the file catches it and puts the name in front.
#pragma once

#include <cerrno>
#include <string>
#include <utility>

#include <fmt/core.h>
#include <preheat/error.hpp>

namespace preheat {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws `ErrorKind::invalid_argument`, for input that is malformed or out of range.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid_argument, format, std::forward<Args>(args)...);
}

std::string describe_errno(int number);

/// Throws `ErrorKind::system` after a failed system call, with the description of `errno` appended to the message.
template <class... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  fail(ErrorKind::system, "{}: {}", fmt::format(format, std::forward<Args>(args)...), describe_errno(number));
}

}  // namespace preheat
