// Parses the signature, the grid and the shared memory size of an operator's spec. The grammar is:
//
//   signature  parameter ((',' | '->') parameter)*
//   parameter  NAME ':' ('*' DTYPE ('[' '...'? ','? size (',' size)* ']')? | 'i32' ('=' sum)?)
//   size       NAME | NUMBER for an input, and sum for an output
//   list       sum (',' sum)*
//   sum        product (('+' | '-') product)*
//   product    atom (('*' | '//') atom)*
//   atom       NUMBER | NAME | '(' sum ')' | call
//   call       ('cdiv' | 'min' | 'max') '(' sum ',' sum ')' | ('numel' | 'sizeof') '(' NAME ')'
#pragma once

#include "kernels/ops/declaration.hpp"
#include "util/scanner.hpp"

namespace preheat::ops {

/// A recursive-descent parser for one text of a spec. Its errors point at the column of the mistake.
class SpecParser : Scanner {
 public:
  /// The names that expressions may use (constants, dimensions and extras), and what each stands for.
  using Names = std::map<std::string, SizeExpr, std::less<>>;

  /// `what` names the text in errors. Parsing a signature adds to `parameters` and `names`; the other texts only read
  /// them, and so must be parsed after it.
  SpecParser(std::string_view text, std::string_view what, std::vector<DeclaredParameter>& parameters, Names& names);

  /// Parses the whole text as a signature.
  void signature();
  /// Parses the whole text as expressions with commas between.
  std::vector<SizeExpr> list();

 private:
  void parameter(bool follows_arrow);
  void tensor(DeclaredParameter& declared);
  void extra(DeclaredParameter& declared);
  void shape(DeclaredParameter& declared);
  /// Parses one size of an input. The first use of a name defines it as that dimension.
  SizeExpr input_size(const DeclaredParameter& declared);

  SizeExpr sum();
  SizeExpr product();
  SizeExpr atom();
  SizeExpr call(std::string_view function, std::size_t start);
  /// Builds the node for a binary operation, or a constant if both operands are constants.
  SizeExpr make_binary(SizeExpr::Kind kind, SizeExpr x, SizeExpr y, std::size_t place);
  /// Counts the nodes of `expr` against the limit on terms. A name is replaced by a copy of its expression, so without
  /// the limit a chain of extras could grow exponentially. It also bounds the depth of recursion, here and in
  /// `evaluate`.
  void count_terms(const SizeExpr& expr, std::size_t place);

  std::vector<DeclaredParameter>& parameters_;
  Names& names_;
  std::size_t terms_ = 0;
};

}  // namespace preheat::ops
