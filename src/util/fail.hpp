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

/// Bad input.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid_argument, format, std::forward<Args>(args)...);
}

std::string describe_errno(int number);

/// A failed system call: the message, then what `errno` says.
template <class... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  fail(ErrorKind::system, "{}: {}", fmt::format(format, std::forward<Args>(args)...), describe_errno(number));
}

}  // namespace preheat
