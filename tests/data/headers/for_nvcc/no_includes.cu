// nvcc declares all of these names with no include.
static_assert(sizeof(uint) == 4 && sizeof(ushort) == 2 && sizeof(ulong) == 8 && sizeof(u_char) == 1);
static_assert(sizeof(ssize_t) == 8 && ssize_t(-1) < 0 && sizeof(off_t) == 8 && sizeof(__uint32_t) == 4);
static_assert(INT_MAX == 0x7fffffff && UINT_MAX == ~0U && SSIZE_MAX == LONG_MAX && CHAR_BIT == 8);
static_assert(M_PIf == float(M_PI) && INFINITY > MAXFLOAT && NAN != NAN && RAND_MAX == INT_MAX);
static_assert(BYTE_ORDER == LITTLE_ENDIAN && htobe32(0x01020304) == 0x04030201 && le16toh(0x0102) == 0x0102);
static_assert(std::extent_v<int[3]> == 3 && std::is_pod_v<int>);
static_assert(std::lerp(1.f, 3.f, 0.5f) == 2 && std::lerp(0.1, 0.3, 1) == 0.3 && std::lerp(-1, 1, 2) == 3);

// These come from GCC.
static_assert(__builtin_ctz(48) == 4 && __builtin_clz(1) == 31 && __builtin_clzll(1) == 63 && __builtin_ffs(0) == 0);
static_assert(__builtin_popcount(-1) == 32 && __builtin_parity(7) == 1 && __builtin_bswap16(0x0102) == 0x0201);
static_assert(__builtin_huge_valf() > __FLT_MAX__ && __builtin_nanf("") != __builtin_nanf(""));

extern "C" __global__ void no_includes(float* x, uint bits) {
  cudaGridDependencySynchronize();
  __typeof__(*x) root = std::sqrt(*x);
  *x = root + __builtin_ctz(bits) + __builtin_clz(bits) + __builtin_popcount(bits);
  cudaTriggerProgrammaticLaunchCompletion();
}
