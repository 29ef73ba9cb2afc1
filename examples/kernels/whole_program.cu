// A kernel with the host code that launches it, as most .cu files are. preheat gives such a source to nvcc.
#include <cstdio>
#include <vector>

__global__ void fill(int* out, int value) { out[threadIdx.x] = value; }

int main() {
  std::vector<int> values(32);
  int* on_device = nullptr;
  cudaMalloc(&on_device, values.size() * sizeof(int));
  fill<<<1, values.size()>>>(on_device, 7);
  cudaMemcpy(values.data(), on_device, values.size() * sizeof(int), cudaMemcpyDeviceToHost);
  std::printf("%d\n", values.back());
}
