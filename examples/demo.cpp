// Compiles variants of CUB's merge sort and block scan in parallel, on headers that an earlier process precompiled.
// Where there is a GPU, it launches each and checks the output.
//   demo KERNEL_DIR --precompile
//   demo KERNEL_DIR
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <stdexcept>

#include <preheat/preheat.hpp>

namespace {

constexpr int tiles = 8;
constexpr int threads = 128;

struct Variant {
  std::string label;
  preheat::Request request;
  std::function<bool(const preheat::Kernel&)> check;
};

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// Launches `kernel` on tiles of random numbers, and returns whether each matches what `reference` makes of it.
template <class T, class Reference>
bool agrees(const preheat::Kernel& kernel, int items, Reference reference) {
  const std::ptrdiff_t tile = std::ptrdiff_t{threads} * items;
  std::vector<T> expected(tiles * tile);
  std::mt19937 random(std::random_device{}());
  std::ranges::generate(expected, [&] { return static_cast<T>(random() % 1000); });  // Sums of these are exact.
  const std::size_t bytes = expected.size() * sizeof(T);

  void* device = nullptr;
  check(cudaMalloc(&device, bytes));
  check(cudaMemcpy(device, expected.data(), bytes, cudaMemcpyHostToDevice));
  kernel.launch({.grid = tiles, .block = threads}, static_cast<T*>(device));
  std::vector<T> actual(expected.size());
  check(cudaMemcpy(actual.data(), device, bytes, cudaMemcpyDeviceToHost));
  check(cudaFree(device));

  for (auto first = expected.begin(); first != expected.end(); first += tile) reference(first, first + tile);
  return actual == expected;
}

template <class T>
void add_variants(std::vector<Variant>& variants, const std::filesystem::path& folder, const std::string& type) {
  for (const int items : {2, 4, 7}) {
    const std::string arguments = "<" + type + ", " + std::to_string(items) + ">";
    preheat::Request sort = preheat::Request::from_file(folder / "merge_sort.cu");
    sort.kernels = {"merge_sort" + arguments};
    variants.push_back({sort.kernels[0], sort, [=](const preheat::Kernel& kernel) {
                          return agrees<T>(kernel, items, [](auto first, auto last) { std::sort(first, last); });
                        }});
    preheat::Request scan = preheat::Request::from_file(folder / "scan_by_macro.cu");
    scan.kernels = {"scan"};
    scan.options.defines = {{"ELEMENT_TYPE", type}, {"ITEM_COUNT", std::to_string(items)}};
    variants.push_back({"scan" + arguments, scan, [=](const preheat::Kernel& kernel) {
                          return agrees<T>(kernel, items,
                                           [](auto first, auto last) { std::partial_sum(first, last, first); });
                        }});
  }
}

void print(const std::string& label, const preheat::Record& record, const char* note) {
  double busy = 0;
  for (const char* phase : {"pch_create", "compile"}) busy += record.ms.contains(phase) ? record.ms.at(phase) : 0;
  const std::string pch(record.pch ? to_string(*record.pch) : "");
  std::printf("  %-36s PCH %-11s %5.0f ms  %s\n", label.c_str(), pch.c_str(), busy, note);
}

void precompile(const preheat::Compiler& compiler, const std::vector<Variant>& variants) {
  std::printf("Precompiling the headers of two sources:\n");
  for (const Variant& variant : {variants[0], variants[1]}) {
    try {
      print(variant.request.name, compiler.precompile(variant.request), "");
    } catch (const preheat::Error& error) {
      if (error.kind() != preheat::ErrorKind::invalid_argument) throw;
      std::printf("  %s\n", error.what());  // This NVRTC may have no PCH support; the demo works without it.
    }
  }
}

bool compile_and_check(const preheat::Compiler& compiler, const std::vector<Variant>& variants, bool has_gpu) {
  std::printf("Compiling %zu variants for %s, %d at a time:\n", variants.size(),
              variants[0].request.options.arch.c_str(), compiler.settings().jobs.value_or(1));
  const auto start = std::chrono::steady_clock::now();
  std::vector<preheat::Request> requests(variants.size());
  std::ranges::transform(variants, requests.begin(), &Variant::request);
  std::vector<preheat::Artifact> artifacts;
  for (const preheat::Job& job : compiler.submit_all(requests)) artifacts.push_back(job.get());
  const preheat::Seconds elapsed = std::chrono::steady_clock::now() - start;

  bool all_right = true;
  for (std::size_t i = 0; i < variants.size(); ++i) {
    const char* note = "";
    if (has_gpu) {
      const bool right = variants[i].check(preheat::Kernel(artifacts[i], variants[i].request.kernels[0]));
      note = right ? "output is right" : "OUTPUT IS WRONG";
      all_right = all_right && right;
    }
    print(variants[i].label, artifacts[i].record(), note);
  }
  std::printf("%zu kernels in %.2f s.%s\n", variants.size(), elapsed.count(),
              has_gpu ? "" : " There is no GPU, so none was launched.");
  return all_right;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: demo KERNEL_DIR [--precompile]");
  const preheat::Compiler compiler;
  int devices = 0;
  const bool has_gpu = cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0;

  std::vector<Variant> variants;
  add_variants<float>(variants, argv[1], "float");
  add_variants<int>(variants, argv[1], "int");
  add_variants<double>(variants, argv[1], "double");
  for (Variant& variant : variants) variant.request.options.arch = has_gpu ? compiler.default_arch() : "sm_90";

  if (argc == 2) return compile_and_check(compiler, variants, has_gpu) ? 0 : 1;
  precompile(compiler, variants);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "demo: %s\n", error.what());
  return 1;
}
