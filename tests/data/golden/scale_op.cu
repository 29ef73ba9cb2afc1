template <class T, int Times>
__global__ void scale(const T* x, const float* w, int count, int n, T* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = T(float(x[i]) * w[i % n] * Times + OFFSET);
}
