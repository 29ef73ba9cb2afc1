#include "compile/worker/program/ptx_tap.hpp"

#include <algorithm>

#include "compile/worker/program/libc_wrappers.hpp"
#include "cuda/binary/dead_variables.hpp"

namespace preheat {

PtxTap::PtxTap(const Task& task, bool whole_program)
    : kept_(task.kept.begin(), task.kept.end()), whole_program_(whole_program) {
  // When PTX is the result, `make_lean` handles it afterwards, which leaves no blank lines.
  if (task.emit == Emit::cubin && !task.verbatim) redirect_ptx(this);
}

PtxTap::~PtxTap() { redirect_ptx(nullptr); }

void PtxTap::intercept(char* text, std::size_t size) {
  const std::string_view ptx(text, size);
  const std::vector<DeadVariable> dead = dead_variables(ptx, kept_, whole_program_);
  if (first_ptx_.empty()) first_ptx_ = remove_dead_variables(ptx, dead);
  for (const DeadVariable& variable : dead) {
    dropped_.emplace(variable.symbol);
    std::fill_n(text + (variable.line.data() - text), variable.line.size() - 1, ' ');
  }
}

std::string PtxTap::make_lean(std::string_view ptx) {
  const std::vector<DeadVariable> dead = dead_variables(ptx, kept_, whole_program_);
  for (const DeadVariable& variable : dead) dropped_.emplace(variable.symbol);
  return remove_dead_variables(ptx, dead);
}

}  // namespace preheat
