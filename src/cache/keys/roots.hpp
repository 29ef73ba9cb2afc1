// The folders where a compile's search for headers starts.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/request.hpp>

#include "cuda/toolchain/installation.hpp"

namespace preheat {

/// One folder where the search for headers starts.
struct Root {
  /// What stored results call it: "source", "cwd", "I0", "I1", ..., or one of a toolchain's "cccl", "cuda", ...
  std::string label;
  std::string spelled;   ///< The path as the compiler is told it, with a final slash unless it is empty.
  std::string absolute;  ///< The path with a final slash. A ".." stays, since it may pass through a symbolic link.
  bool is_users = true;  ///< False for the toolchain's folders.
};

/// All the roots of one request. A stored result names each file by a root's label and a path below that root, so that
/// it still serves after the user's tree has moved, or on another machine. This is the job of ccache's `base_dir`, with
/// no setting needed.
class Roots {
 public:
  Roots() = default;
  /// `request` is normalised. `toolchain` is empty as long as no compiler has been looked for.
  Roots(const Request& request, std::span<const HeaderFolder> toolchain);

  [[nodiscard]] const std::vector<Root>& all() const { return roots_; }
  /// Returns the request's working directory and the name of its source, either of which may reach the output.
  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] const std::string& source_name() const { return source_name_; }

  /// Returns null if no root has this label.
  [[nodiscard]] const Root* find(std::string_view label) const;
  /// Brings a path as the compiler spelled it to the form of `Root::absolute`.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  /// Returns the roots that an absolute path starts with, the longest first.
  [[nodiscard]] std::vector<const Root*> holding(std::string_view path) const;

  /// Puts each root's label in place of its path in a compiler's log. Logs are stored in this form.
  [[nodiscard]] std::string abstract_log(std::string_view log) const;
  /// Does the reverse, so that a hit cites the files of the tree that asked for it.
  [[nodiscard]] std::string concrete_log(std::string_view log) const;

 private:
  void add(std::string label, const std::string& spelled, bool is_users);

  std::string directory_;
  std::string source_name_;
  std::vector<Root> roots_;
};

}  // namespace preheat
