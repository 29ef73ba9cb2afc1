// One warp per row, of any length. Each row is scaled to a mean square of 1, and its scale is given too.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T>
__global__ void row_norm(const T* x, const float* weight, int columns, T* out, float* scales) {
  const long long start = static_cast<long long>(blockIdx.x) * columns;
  float squares = 0;
  for (int i = threadIdx.x; i < columns; i += 32) squares += float(x[start + i]) * float(x[start + i]);
  for (int lanes = 16; lanes > 0; lanes /= 2) squares += __shfl_xor_sync(~0U, squares, lanes);
  const float scale = rsqrtf(squares / columns + 1e-6F);
  for (int i = threadIdx.x; i < columns; i += 32) out[start + i] = T(float(x[start + i]) * scale * weight[i]);
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
}
