// What a request can wait for without holding a thread.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace preheat {

/// Says that a request cannot go on until another's work is done. The scheduler parks it and tries it again shortly.
/// Requests with equal waits stand in one line, of which only the first is tried until that one gets through.
struct Wait {
  enum class For : std::uint8_t {
    dependencies,  ///< Its own dependencies are under way.
    same_result,   ///< Another thread, process or machine is making the very same result.
    pch,           ///< Another request is making the PCH that this one will use.
  };

  /// Returns the phase under which `Record::ms` counts the time.
  [[nodiscard]] const char* phase() const { return reason == For::pch ? "pch_wait" : "wait"; }
  friend auto operator<=>(const Wait&, const Wait&) = default;

  For reason;
  std::string subject;  ///< Tells this wait from others with the same reason, as a build key does.
};

}  // namespace preheat
