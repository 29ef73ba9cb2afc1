#include <cub/cub.cuh>

extern "C" __global__ void block_algorithms(int* keys) {
  using Load = cub::BlockLoad<int, 64, 2>;
  using Scan = cub::BlockScan<int, 64>;
  __shared__ Scan::TempStorage scan;
  __shared__ cub::WarpReduce<int>::TempStorage reduce[2];

  int mine[2];
  Load().Load(keys, mine);
  Scan(scan).ExclusiveSum(mine, mine);
  keys[threadIdx.x] = cub::WarpReduce<int>(reduce[threadIdx.x / 32]).Sum(mine[1]);
}
