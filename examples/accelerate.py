"""A cuda.core program, whose compiles preheat serves. It needs no GPU."""

import preheat

preheat.accelerate(summary=True)

from cuda.core import Program, ProgramOptions  # noqa: E402

program = Program("template <class T> __global__ void twice(T* x) { *x *= 2; }", "c++", ProgramOptions(arch="sm_90"))
print(program.compile("cubin", name_expressions=["twice<float>"]).symbol_mapping)
