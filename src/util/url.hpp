// Parses the address of the remote cache, which may hold secrets.
#pragma once

#include <string>
#include <string_view>

namespace preheat {

/// A URL of the form SCHEME://[USER][:PASSWORD@]HOST[:PORT][/PATH][?QUERY].
struct Url {
  /// Throws if `text` is malformed. The error calls the setting `what`, and never quotes `text`, which may hold a
  /// password.
  static Url parse(std::string_view text, std::string_view what);

  /// Returns the URL without its user, password and query, so that it is safe to log.
  [[nodiscard]] std::string shown() const;

  std::string scheme;
  std::string user;  ///< The user and the password are percent-decoded.
  std::string password;
  std::string host;  ///< An IPv6 address keeps its brackets.
  int port = 0;      ///< This is 0 if the URL gives no port.
  std::string path;  ///< This never ends in a slash.
  std::string query;
};

}  // namespace preheat
