// The result of a compile or a link: the code, and what the compiler reported about it.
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

/// The category of a C++ type. A launch compares the categories and sizes of its arguments and the kernel's parameters.
enum class TypeKind : std::uint8_t {
  none,  ///< `void`, or a parameter of unknown type, which accepts any argument of the right size.
  boolean,
  signed_integer,
  unsigned_integer,
  floating_point,
  enumeration,
  pointer,
  other,  ///< Any other type. This includes structs, and therefore `__half` and the vector types.
};

/// A kernel's parameter, as the compiler saw it.
struct Parameter {
  std::string type;                        ///< The type in C++, such as "float const*".
  TypeKind kind = TypeKind::other;         ///< The category of the type.
  std::uint32_t size = 0;                  ///< The size of the parameter, in bytes.
  TypeKind pointee_kind = TypeKind::none;  ///< For a pointer, the category of the type that it points to.
  std::uint32_t pointee_size = 0;          ///< The size of that type. It is 0 for `void` and incomplete types.
  bool pointee_const = false;              ///< Whether the parameter is a pointer to `const`.
  /// The parameter's name. It is empty unless the kernel is defined in the source or in an in-memory header.
  std::string name{};

  friend bool operator==(const Parameter&, const Parameter&) = default;
};

/// The kernel or variable that an expression in `Request::kernels` names.
struct Symbol {
  std::string name;                   ///< The symbol in the compiled code, which is mangled unless it is `extern "C"`.
  bool is_kernel = true;              ///< False if the expression names a variable.
  std::vector<Parameter> parameters;  ///< The kernel's parameters, in order.

  friend bool operator==(const Symbol&, const Symbol&) = default;
};

/// The value of an expression in `Request::facts`. It can hold any signed or unsigned 64-bit integer.
struct Fact {
  std::uint64_t bits = 0;  ///< The value in two's complement.
  bool negative = false;   ///< Whether `bits` is to be read as a negative `int64_t`, and not as a `uint64_t`.

  friend bool operator==(const Fact&, const Fact&) = default;
};

/// The immutable result of a request. Get one from `Compiler::compile` or `Job::get`, and launch its kernels with
/// `Kernel`. Copies are cheap, and safe to share among threads.
class Artifact {
 public:
  struct Contents;
  /// This constructor is for the library's own use.
  Artifact(std::shared_ptr<const Contents> contents, Record record);

  /// Returns the bytes of the cubin, PTX, LTO-IR, fatbin or shared library.
  [[nodiscard]] const std::string& code() const;
  /// Returns which kind of code `code()` is.
  [[nodiscard]] Emit emit() const;
  /// Returns the target, such as "sm_90". For a fatbin it returns a list, such as "sm_80,sm_90,compute_90".
  [[nodiscard]] const std::string& arch() const;
  /// Returns the CUDA release that produced the code, as 1000 * major + 10 * minor.
  [[nodiscard]] int cuda_version() const;
  /// Returns the symbol of each expression in `Request::kernels`, keyed by the expression.
  [[nodiscard]] const std::map<std::string, Symbol, std::less<>>& kernels() const;
  /// Returns the value of each expression in `Request::facts`, keyed by the expression.
  [[nodiscard]] const std::map<std::string, Fact, std::less<>>& facts() const;
  /// Returns the value of one expression in `Request::facts`. Throws an `Error` if the request did not ask for it, or
  /// if the value does not fit in `int64_t`.
  [[nodiscard]] std::int64_t fact(std::string_view expression) const;
  /// Returns the compiler's warnings. A result from a cache or a pack has them too.
  [[nodiscard]] const std::string& log() const;
  /// Returns where this result came from, and how long each phase took.
  [[nodiscard]] const Record& record() const;

  /// Writes `code()` to a file. The file appears whole or not at all.
  void save(const std::filesystem::path& path) const;

  /// Serialises the whole artifact, including its record, to send it to another process.
  [[nodiscard]] std::string to_bytes() const;
  /// Restores an artifact from the result of `to_bytes`. Throws an `Error` if the bytes are damaged.
  static Artifact from_bytes(std::string_view bytes);

 private:
  friend class Kernel;
  friend const Contents& contents_of(const Artifact& artifact);
  std::shared_ptr<const Contents> contents_;
  Record record_;
};

}  // namespace preheat
