// Implements the public `Error`. Its details are behind a shared pointer so that copying an exception cannot throw.
#include <array>
#include <system_error>

#include "util/fail.hpp"

namespace preheat {

struct Error::Details {
  ErrorKind kind;
  std::string message;
  std::string log;
  Record record;
};

Error::Error(ErrorKind kind, std::string message, std::string log, Record record)
    : std::runtime_error(log.empty() ? message : message + "\n" + log),
      details_(std::make_shared<Details>(Details{kind, std::move(message), std::move(log), std::move(record)})) {}

ErrorKind Error::kind() const noexcept { return details_->kind; }
const std::string& Error::message() const noexcept { return details_->message; }
const std::string& Error::log() const noexcept { return details_->log; }
const Record& Error::record() const noexcept { return details_->record; }

std::string_view to_string(ErrorKind kind) {
  constexpr std::array names{"invalid_argument", "compile", "timeout", "cancelled", "crash",
                             "toolchain",        "driver",  "system",  "pack",      "link"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace preheat
