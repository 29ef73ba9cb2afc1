#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/record.hpp>
#include <preheat/request.hpp>

namespace preheat {

enum class TypeKind : std::uint8_t {
  none,  ///< `void`; or, of a parameter, not known: any argument of its size fits.
  boolean,
  signed_integer,
  unsigned_integer,
  floating_point,
  enumeration,
  pointer,
  other,  ///< Structs, `__half` among them, and all the rest.
};

/// A kernel's parameter, as the compiler saw it.
struct Parameter {
  std::string type;  ///< Such as "float const*".
  TypeKind kind = TypeKind::other;
  std::uint32_t size = 0;
  TypeKind pointee_kind = TypeKind::none;
  std::uint32_t pointee_size = 0;  ///< 0 for `void` and for incomplete types.
  bool pointee_const = false;
  std::string name{};  ///< Empty unless the kernel is defined in the source or in an in-memory header.

  friend bool operator==(const Parameter&, const Parameter&) = default;
};

/// What an expression in `Request::kernels` turned out to be.
struct Symbol {
  std::string name;       ///< As it stands in the code: mangled, unless `extern "C"`.
  bool is_kernel = true;  ///< False for a variable.
  std::vector<Parameter> parameters;

  friend bool operator==(const Symbol&, const Symbol&) = default;
};

/// The value of an expression in `Request::facts`: any that a signed or unsigned integer of 64 bits can hold.
struct Fact {
  std::uint64_t bits = 0;  ///< In two's complement.
  bool negative = false;

  friend bool operator==(const Fact&, const Fact&) = default;
};

/// The immutable result of a request. Copies are cheap, and safe to share among threads.
class Artifact {
 public:
  struct Contents;
  Artifact(std::shared_ptr<const Contents> contents, Record record);

  /// The cubin, the PTX text, the LTO-IR, the fatbin or the shared library.
  [[nodiscard]] const std::string& code() const;
  [[nodiscard]] Emit emit() const;
  /// Of a fatbin, its targets, such as "sm_80,sm_90,compute_90".
  [[nodiscard]] const std::string& arch() const;
  /// The CUDA release that made the code, as 1000 * major + 10 * minor.
  [[nodiscard]] int cuda_version() const;
  /// Each expression of `Request::kernels`, and its symbol.
  [[nodiscard]] const std::map<std::string, Symbol, std::less<>>& kernels() const;
  /// Each expression of `Request::facts`, and its value.
  [[nodiscard]] const std::map<std::string, Fact, std::less<>>& facts() const;
  /// One of those. Throws if it was not asked for, or does not fit.
  [[nodiscard]] std::int64_t fact(std::string_view expression) const;
  /// The compiler's warnings.
  [[nodiscard]] const std::string& log() const;
  [[nodiscard]] const Record& record() const;

  /// Writes `code()` to a file, which appears whole or not at all.
  void save(const std::filesystem::path& path) const;

  /// The whole artifact, with its record, for another process.
  [[nodiscard]] std::string to_bytes() const;
  static Artifact from_bytes(std::string_view bytes);

 private:
  friend class Kernel;
  friend const Contents& contents_of(const Artifact& artifact);
  std::shared_ptr<const Contents> contents_;
  Record record_;
};

}  // namespace preheat
