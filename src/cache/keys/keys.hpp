// The two keys of a request, as labelled fields. docs/cache.md says what each covers.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "cache/keys/roots.hpp"
#include "util/fields.hpp"

namespace preheat {

/// What the user asked for, with no absolute path, target, compiler or default of ours. Packs are looked up by its
/// digest, so a request's fields must never change; a new option adds a field only when it is set.
Fields request_key(const Request& request);

/// All that can change the output, but for the headers. `compiler` tells of the compiler and of preheat itself.
Fields build_key(const Request& request, const Roots& roots, const Fields& compiler);

/// In words, each label under which two keys' fields differ.
std::vector<std::string> differences(std::string_view ours, std::string_view theirs);

/// Of the keys that it is shown, the one most like a given key.
class Nearest {
 public:
  explicit Nearest(std::string fields) : ours_(std::move(fields)) {}

  void consider(std::string_view fields);
  /// Such as "the nearest entry, of k.cu, differs in define (N=8 here, N=4 there)"; empty if it saw none.
  [[nodiscard]] std::string describe() const;

 private:
  std::string ours_;
  std::string best_;
  std::size_t distance_ = 0;
};

}  // namespace preheat
