// A matmul, a bias and an activation as one kernel. It needs a GPU.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <vector>

#include <preheat/preheat.hpp>

int main() try {
  constexpr std::size_t size = 512;
  constexpr std::array<std::int64_t, 2> shape{size, size};
  const std::vector<std::uint16_t> ones(size * size, 0x3C00);  // 0x3C00 is 1.0 in f16.
  std::vector<float> results(size * size);
  preheat::ArrayView matrix{.dtype = preheat::Dtype::float16, .shape = shape};
  preheat::ArrayView out{.dtype = preheat::Dtype::float32, .shape = shape};
  cudaMalloc(&matrix.data, ones.size() * sizeof ones[0]);
  cudaMalloc(&out.data, results.size() * sizeof results[0]);
  cudaMemcpy(matrix.data, ones.data(), ones.size() * sizeof ones[0], cudaMemcpyHostToDevice);

  const auto x = preheat::Value::input("x");
  const auto w = preheat::Value::input("w");
  const auto bias = preheat::Value::input("bias");
  const preheat::Value y = cast(relu(matmul(x, transpose(w)) + bias), preheat::Dtype::float32);
  const preheat::Fusion layer(preheat::Graph({x, w, bias}, {y}));
  layer.run({matrix, matrix, -1.0}, {out});

  std::cout << to_string(layer.explain({matrix, matrix, -1.0})) << '\n';
  cudaMemcpy(results.data(), out.data, results.size() * sizeof results[0], cudaMemcpyDeviceToHost);
  const auto [least, most] = std::ranges::minmax(results);
  std::cout << (least == most ? "each" : "one") << " result is " << least << '\n';
  return cudaFree(matrix.data) == cudaSuccess && cudaFree(out.data) == cudaSuccess ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
