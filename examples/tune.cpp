// Finds the fastest way to launch saxpy on this GPU. A second run reuses the answer. Run it from the repository's root.
#include <cuda_runtime_api.h>

#include <iostream>
#include <vector>

#include <preheat/preheat.hpp>

int main() try {
  constexpr int n = 1 << 24;
  float* x = nullptr;
  cudaMalloc(reinterpret_cast<void**>(&x), 2 * sizeof(float) * n);
  cudaMemset(x, 1, 2 * sizeof(float) * n);

  const auto program = preheat::Program::from_file("examples/kernels/saxpy.cu");
  const std::vector<int> items{1, 2, 4, 32};
  std::vector<preheat::Variant> variants;
  variants.reserve(items.size());
  for (const int count : items) {
    variants.push_back({std::to_string(count), program.request("saxpy<float, " + std::to_string(count) + ">")});
  }
  const auto launch = [&](const preheat::Kernel& saxpy, std::size_t variant) {
    saxpy.launch({.grid = n / (256 * items[variant]), .block = 256}, 2, x, x + n, n);
  };
  const preheat::Tuning best = preheat::Tuner(variants).tune("n=" + std::to_string(n), launch);
  launch(best.kernel, best.winner);

  std::cout << best.kernel.expression() << " wins, in " << best.trials[best.winner].ms.value_or(0) << " ms, from the "
            << to_string(best.origin) << '\n';
  return cudaFree(x) == cudaSuccess ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
