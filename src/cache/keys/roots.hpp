#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/request.hpp>

#include "cuda/toolchain/installation.hpp"

namespace preheat {

/// A directory where the search for headers starts.
struct Root {
  std::string label;     ///< "source", "cwd", "I0", "I1", ..., or a toolchain's "cccl", "cuda", ...
  std::string spelled;   ///< As the compiler is told; with a final slash, unless it is empty.
  std::string absolute;  ///< With a final slash. ".." stays, since it may pass through a link.
  bool users = true;     ///< False for the toolchain's.
};

/// A request's roots. Stored paths are relative to these, so that a tree can move.
class Roots {
 public:
  Roots() = default;
  /// `request` is normalised.
  Roots(const Request& request, std::span<const HeaderFolder> toolchain);

  [[nodiscard]] const std::vector<Root>& all() const { return roots_; }
  /// Null if there is none.
  [[nodiscard]] const Root* find(std::string_view label) const;

  /// A path as the compiler spelled it, in the form of `Root::absolute`.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  /// The roots that an absolute path starts with, the longest first.
  [[nodiscard]] std::vector<const Root*> holding(std::string_view path) const;

  /// A compiler's log with each root's label in place of its path, and the reverse.
  [[nodiscard]] std::string abstract_log(std::string_view log) const;
  [[nodiscard]] std::string concrete_log(std::string_view log) const;

 private:
  void add(std::string label, const std::string& spelled, bool users);

  std::string directory_;
  std::vector<Root> roots_;
};

}  // namespace preheat
