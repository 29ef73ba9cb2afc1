// Measures the host's cost of launching saxpy. It prints five times in nanoseconds: a checked launch, a bare
// cuLaunchKernel of the same kernel, asking the program for the kernel again, the launch of a saved operator, and a
// checked launch of that operator's kernel.
#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <iostream>

#include <preheat/preheat.hpp>

#include "cuda/driver/device_buffer.hpp"
#include "cuda/driver/module.hpp"

namespace {

/// A round is short enough never to fill the driver's queue, which would make it time the GPU and not the host.
constexpr int launches = 200;
constexpr int rounds = 501;

template <class Launch>
double time_round(const preheat::Driver& driver, Launch launch) {
  driver.check(driver.cuStreamSynchronize(nullptr), "wait");
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; ++i) launch();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / launches;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main() try {
  const auto program =
      preheat::Program::from_file("examples/kernels/saxpy.cu", {}, preheat::Compiler({.cache = false}));
  const preheat::Kernel kernel = program.kernel("saxpy<float, 4>");
  const std::vector<float> ones(512, 1);
  const preheat::DeviceBuffer x_buffer(std::as_bytes(std::span(ones)));
  const preheat::DeviceBuffer y_buffer(std::as_bytes(std::span(ones)));
  float a = 0.5F;
  auto* x = std::bit_cast<const float*>(x_buffer.address());
  auto* y = std::bit_cast<float*>(y_buffer.address());
  int n = 512;

  const preheat::ContextScope context;
  const preheat::Driver& driver = context.driver();
  CUfunction function = preheat::Module::of(kernel.artifact())->function(context, kernel.symbol().name);
  const auto scaling = preheat::Program::from_source(
      "__global__ void scale(const float* x, const float* w, int count, int n, float* out) {"
      "  const int i = blockIdx.x * 128 + threadIdx.x; if (i < count) out[i] = x[i] * w[i % n]; }");
  const preheat::OperatorSpec spec{.name = "bench::scale",
                                   .signature = "x:*f32[...,n], w:*f32[n], count:i32=numel(x), n:i32, out:*f32[...,n]",
                                   .grid = "cdiv(count, 128)",
                                   .block = 128};
  const auto op =
      preheat::Operator::from_bytes(preheat::Operator::from_cuda(spec, scaling.request("scale")).to_bytes());
  const preheat::Kernel scale = scaling.kernel("scale");
  constexpr std::array<std::int64_t, 2> shape{4, 128};
  const preheat::ArrayView matrix{y, preheat::Dtype::float32, shape};
  const preheat::ArrayView row{const_cast<float*>(x), preheat::Dtype::float32, std::span(shape).last(1)};

  std::vector<double> as_operator;
  std::vector<double> as_kernel;
  std::vector<double> checked;
  std::vector<double> raw;
  std::vector<double> asked;
  for (int round = 0; round < rounds; ++round) {
    checked.push_back(time_round(driver, [&] { kernel.launch({.grid = 1, .block = 128}, a, x, y, n); }));
    as_operator.push_back(time_round(driver, [&] { op.run({matrix, row}, {matrix}); }));
    as_kernel.push_back(time_round(driver, [&] { scale.launch({.grid = 4, .block = 128}, y, x, n, 128, y); }));
    asked.push_back(time_round(driver, [&] { static_cast<void>(program.kernel("saxpy<float, 4>")); }));
    raw.push_back(time_round(driver, [&] {
      std::array<void*, 4> values{&a, static_cast<void*>(&x), static_cast<void*>(&y), &n};
      driver.check(driver.cuLaunchKernel(function, 1, 1, 1, 128, 1, 1, 0, nullptr, values.data(), nullptr), "launch");
    }));
  }
  std::cout << median(checked) << ' ' << median(raw) << ' ' << median(asked) << ' ' << median(as_operator) << ' '
            << median(as_kernel) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
