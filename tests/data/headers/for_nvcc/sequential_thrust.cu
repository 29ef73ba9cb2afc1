// CUB's umbrella header, and Thrust's algorithms as one thread runs them.
#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/random.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <cub/cub.cuh>

extern "C" __global__ void sequential_thrust(int* keys, int count) {
  thrust::minstd_rand engine(count);
  keys[0] = thrust::uniform_int_distribution<int>(0, 9)(engine);
  thrust::sort(thrust::seq, keys, keys + count, [](int a, int b) { return a < b; });
  thrust::inclusive_scan(thrust::device, keys, keys + count, keys);

  __shared__ cub::WarpReduce<int>::TempStorage scratch;
  keys[0] = cub::WarpReduce<int>(scratch).Sum(*thrust::lower_bound(thrust::seq, keys, keys + count, 7));
}

// The compiler can work this sum out, so the test finds it in the PTX.
extern "C" __global__ void sum_of_range(int* out) {
  const thrust::counting_iterator<int> first(1000);
  *out = thrust::reduce(thrust::seq, first, first + 4, 70000);
}
