// Under nvcc, CuTe declares CUtensorMap and takes it for its descriptors.
#include <cute/arch/copy_sm90_desc.hpp>

template <int Stages>
__global__ void prefetch(const __grid_constant__ cute::TmaDescriptor first, const CUtensorMap* second) {
  cudaGridDependencySynchronize();
  cute::prefetch_tma_descriptor(&first);
  cute::prefetch_tma_descriptor(second + Stages);
}

// Taking a kernel's address in a function that nothing calls is how DeepGEMM instantiates it.
[[maybe_unused]] static void* instantiate() { return reinterpret_cast<void*>(&prefetch<2>); }
