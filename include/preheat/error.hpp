// The exception that the library throws.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include <preheat/record.hpp>

namespace preheat {

/// What kind of failure an `Error` reports, for callers that handle some kinds and not others.
enum class ErrorKind : std::uint8_t {
  invalid_argument,  ///< A request, setting or launch is invalid.
  compile,           ///< The compiler rejected the source.
  timeout,           ///< The request ran past `Request::timeout` or `Settings::timeout`.
  cancelled,         ///< The job was cancelled, or its compiler was destroyed.
  crash,             ///< The compiler died, or exceeded `Settings::worker_memory`.
  toolchain,         ///< NVRTC, another CUDA tool or the worker program is missing or unusable.
  driver,            ///< The CUDA driver is missing, or one of its calls failed.
  system,            ///< An operation on a file, a process or another system resource failed.
  pack,              ///< A pack is damaged or has conflicting entries, or a required pack lacks the request.
  link,              ///< The linker rejected its inputs.
};

/// Returns the enumerator's name, such as "invalid_argument".
std::string_view to_string(ErrorKind kind);

/// The exception for every failure that the library reports. `what()` is the message followed by the compiler's log.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, std::string message, std::string log = {}, Record record = {});

  /// Returns what kind of failure this is.
  [[nodiscard]] ErrorKind kind() const noexcept;
  /// Returns what failed and what to do about it, without the log.
  [[nodiscard]] const std::string& message() const noexcept;
  /// Returns the diagnostics of the compiler or the linker, or an empty string if there are none.
  [[nodiscard]] const std::string& log() const noexcept;
  /// Returns as much of the record as the request had gathered before it failed.
  [[nodiscard]] const Record& record() const noexcept;

 private:
  struct Details;
  std::shared_ptr<const Details> details_;  // Shared, so that copying an exception cannot throw.
};

}  // namespace preheat
