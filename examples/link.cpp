// Links a small kernel to a precompiled CUB sort, and prints the link-time-optimised PTX. Needs no GPU.
#include <iostream>

#include <preheat/preheat.hpp>

int main() try {
  preheat::Request provider = preheat::Request::from_file("examples/kernels/sort_provider.cu");
  provider.options.arch = "sm_90";
  provider.emit = preheat::Emit::ltoir;
  const preheat::Artifact sort = preheat::Compiler::shared().compile(provider);

  const auto program = preheat::Program::from_file("examples/kernels/sort_caller.cu", {.arch = "sm_90", .lto = true})
                           .linked_with({{"sort.ltoir", sort.code()}});
  std::cout << program.kernel("scale_and_sort<2>").inspect_lto_ptx();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
