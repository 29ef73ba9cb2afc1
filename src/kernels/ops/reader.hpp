// The texts of a spec.
//   signature  parameter ((',' | '->') parameter)*
//   parameter  NAME ':' ('*' DTYPE ('[' '...'? ','? size (',' size)* ']')? | 'i32' ('=' sum)?)
//   sum        product (('+' | '-') product)*
//   product    atom (('*' | '//') atom)*
//   atom       NUMBER | NAME | '(' sum ')' | ('cdiv' | 'min' | 'max') '(' sum ',' sum ')' | ('numel' | 'sizeof') '('
//   NAME ')'
#pragma once

#include "kernels/ops/declaration.hpp"
#include "util/scanner.hpp"

namespace preheat::ops {

class Reader : Scanner {
 public:
  using Names = std::map<std::string, Formula, std::less<>>;

  /// A signature adds to `parameters` and `names`, and the other texts use them.
  Reader(std::string_view text, std::string_view what, std::vector<Declared>& parameters, Names& names);

  void signature();
  /// All of the text, as sums with commas between.
  std::vector<Formula> list();

 private:
  void parameter(bool follows_arrow);
  void tensor(Declared& declared);
  void extra(Declared& declared);
  void shape(Declared& declared);
  Formula input_size(const Declared& declared);

  Formula sum();
  Formula product();
  Formula atom();
  Formula call(std::string_view function, std::size_t start);
  Formula join(Formula::Kind kind, Formula x, Formula y, std::size_t place);
  void spend(const Formula& formula, std::size_t place);

  std::vector<Declared>& parameters_;
  Names& names_;
  std::size_t terms_ = 0;
};

}  // namespace preheat::ops
