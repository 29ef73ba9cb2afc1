// A kernel as an operator of a framework. docs/operators.md gives the contract, and the grammar of each text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/kernel.hpp>

namespace preheat {

struct OperatorSpec {
  std::string name{};  ///< "namespace::name"
  /// The kernel's inputs, int32 extras and outputs: "x:*T[m,n], rows:i32=m, columns:i32=n, out:*T[m]".
  std::string signature{};
  std::vector<Dtype> dtypes{};                     ///< What T stands for. Each gives a variant.
  std::map<std::string, std::string> constants{};  ///< The kernel's compile-time parameters.
  std::string grid{};                              ///< One to three expressions, such as "cdiv(m, 128)".
  Dim3 block{};
  std::string shared_bytes = "0";  ///< An expression.
  int alignment = 0;               ///< In bytes, of every tensor, if the kernel assumes more than its elements'.
  std::string arch{};              ///< Empty means that of the PTX, or else of the GPU at hand.
  std::string driver{};  ///< The oldest CUDA that it is deployed on, such as "12.4". Empty means the driver at hand.
};

/// What a compiler of another language is asked for.
struct OperatorVariant {
  struct Parameter {
    std::string name{};
    Dtype dtype = Dtype::int32;
    bool is_pointer = false;
  };

  std::vector<Parameter> parameters{};
  std::string arch{};
  int ptx_isa = 0;  ///< Such as 84 for 8.4; 0 leaves it to the compiler.
};

/// A kernel in another language.
struct OperatorProducer {
  std::vector<std::string> parameters{};                         ///< The names of those at run time, in order.
  std::vector<std::string> constants{};                          ///< The names of those at compile time.
  std::function<std::string(const OperatorVariant&)> compile{};  ///< Gives PTX.
  /// All else that the PTX depends on, which is then cached. With no function or an empty text, it is not.
  std::function<std::string(const OperatorVariant&)> key{};
};

/// How an operator is launched for some inputs. The kernel gets the inputs, then `extras`, then the outputs.
struct OperatorLaunch {
  std::string entry{};
  std::string ptx{};
  Dim3 grid{};
  Dim3 block{};
  std::int32_t shared_bytes = 0;
  std::vector<std::int32_t> extras{};
  std::vector<ArrayType> outputs{};
};

/// A spec with the PTX of each variant, which has passed every check of the contract. It is immutable; copies are
/// cheap, and safe to share among threads.
class Operator {
 public:
  /// `request` names one kernel, such as "scale<T, ITEMS>". T and the constants are put into that name.
  static Operator from_cuda(OperatorSpec spec, const Request& request, const Compiler& compiler = Compiler::shared());
  /// One text for each variant.
  static Operator from_ptx(OperatorSpec spec, const std::vector<std::string>& ptx,
                           const Compiler& compiler = Compiler::shared());
  static Operator from_producer(OperatorSpec spec, const OperatorProducer& producer,
                                const Compiler& compiler = Compiler::shared());

  /// These need no compiler and no GPU.
  static Operator load(const std::filesystem::path& path);
  static Operator from_bytes(std::string_view bytes);
  void save(const std::filesystem::path& path) const;
  [[nodiscard]] std::string to_bytes() const;

  /// Checks the inputs, which need no data, and launches nothing.
  [[nodiscard]] OperatorLaunch plan(const std::vector<ArrayView>& inputs) const;
  [[nodiscard]] std::vector<ArrayType> output_types(const std::vector<ArrayView>& inputs) const;
  /// The arrays must be contiguous.
  void run(const std::vector<ArrayView>& inputs, const std::vector<ArrayView>& outputs,
           CUstream_st* stream = nullptr) const;

  /// With its target filled in.
  [[nodiscard]] const OperatorSpec& spec() const;
  [[nodiscard]] const std::vector<std::string>& inputs() const;
  [[nodiscard]] const std::vector<std::string>& outputs() const;

  struct Contents;
  explicit Operator(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

 private:
  friend const Contents& contents_of(const Operator& op);
  std::shared_ptr<const Contents> contents_;
};

}  // namespace preheat
