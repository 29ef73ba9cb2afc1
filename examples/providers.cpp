// Builds a kernel that calls CUB's primitives as providers, and prints its use of shared memory. Needs no GPU.
#include <iostream>

#include <preheat/preheat.hpp>

int main() try {
  const std::string tile = ":type=f32,threads=128,items=4,partial";
  const preheat::Bundle bundle({"block.load" + tile, "block.merge_sort" + tile, "block.store" + tile},
                               {.options = {.arch = "sm_90"}});
  const preheat::Program program(bundle.attach(preheat::Request::from_file("examples/kernels/sort_tiles.cu")));
  const preheat::Kernel sort = program.kernel("sort_tiles");

  std::cout << preheat::inspect(sort.artifact()).kernels.at(0).shared_bytes.value_or(0) << " bytes of shared memory\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
