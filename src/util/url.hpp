#pragma once

#include <string>
#include <string_view>

namespace preheat {

/// SCHEME://[USER][:PASSWORD@]HOST[:PORT][/PATH][?QUERY]
struct Url {
  /// `what` names the setting in errors, which never quote `text`.
  static Url parse(std::string_view text, std::string_view what);

  /// Without the user, the password and the query: fit for a log.
  [[nodiscard]] std::string shown() const;

  std::string scheme;
  std::string user;  ///< Decoded, as is the password.
  std::string password;
  std::string host;  ///< An IPv6 address keeps its brackets.
  int port = 0;      ///< 0 if none is given.
  std::string path;  ///< With no final slash.
  std::string query;
};

}  // namespace preheat
