// How the portable kernel moves a k-tile of A or B from global memory to shared memory, and from there to registers.
#pragma once

#include "common.cuh"

namespace preheat::fusion::device::portable {

constexpr int threads = portable_threads;
constexpr int tile_k = portable_tile_k;

// The standard library's trait would cost the time to parse its header.
template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

/// The `Rows` rows of one operand that a tile needs. Rows run along M for A, and along N for B.
///
/// In shared memory a k-tile always has 16-bit values: FP8 and NVFP4 become f16 on the way, which is exact. It lies in
/// lines that follow the operand's contiguous direction, so that `cp.async` can copy it. A K-major operand has a line
/// of `tile_k` values for each row. An MN-major one has a line of `Rows` values for each k, and `ldmatrix` transposes
/// it. A line is made of vectors of eight values.
template <class Element, int Rows>
struct OperandLoader {
  static constexpr int bytes = Rows * tile_k * 2;
  using Bits = typename Element::Bits;

  const StridedTensor& tensor;
  const StridedTensor& scales;  ///< Only NVFP4 has these.
  long long batch;
  long long first_row;
  long long rows;  ///< The whole operand's extent, M or N.
  long long k;

  bool is_mn_major() const { return sizeof(Bits) == 2 && (tensor.flags & StridedTensor::mn_major) != 0; }

  /// Returns a vector's byte offset in a k-tile. The XOR swizzle puts the same vector of eight neighbouring lines,
  /// which `ldmatrix` reads together, in different banks.
  int offset(int line, int vector) const {
    return (line * (is_mn_major() ? Rows : tile_k) + (vector ^ line % 8) * 8) * 2;
  }

  /// Starts to copy the k-tile at `first_k` to shared memory, with zeros past the operand's edges. All threads call it.
  void load_tile(char* tile, long long first_k) const {
#pragma unroll
    for (int pass = 0; pass < Rows * tile_k / 8 / threads; ++pass) {
      const unsigned index = pass * threads + threadIdx.x;
      const int line = is_mn_major() ? index / (Rows / 8) : index / (tile_k / 8);
      const int vector = is_mn_major() ? index % (Rows / 8) : index % (tile_k / 8);
      const long long row = first_row + (is_mn_major() ? vector * 8 : line);
      const long long at_k = first_k + (is_mn_major() ? line : vector * 8);
      const int count = row < rows && at_k < k ? min(8LL, is_mn_major() ? rows - row : k - at_k) : 0;
      load_vector(tile + offset(line, vector), row, at_k, count);
    }
  }

  /// Loads four 8x8 matrices with `ldmatrix`. Lanes 8i to 8i + 7 pass the `row` and `at_k` where matrix i starts.
  void load_fragment(unsigned (&registers)[4], const char* tile, int row, int at_k) const {
    const int lane = threadIdx.x % 8;
    const auto address = static_cast<unsigned>(
        __cvta_generic_to_shared(tile + (is_mn_major() ? offset(at_k + lane, row / 8) : offset(row + lane, at_k / 8))));
    if (is_mn_major()) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
                   : "r"(address)
                   : "memory");
    }
  }

 private:
  /// Fills one vector of shared memory with `count` values of the operand, followed by zeros. Only a whole, aligned
  /// vector of 16-bit values is copied asynchronously; any other passes through registers.
  void load_vector(char* to, long long row, long long at_k, int count) const {
    const bool vectorized = count == 8 && (tensor.flags & StridedTensor::vectorized) != 0;
    const long long stride = is_mn_major() ? tensor.row_stride : tensor.column_stride;
    const Bits* from = element_address<Element>(tensor, batch, row, is_same<Element, e2m1x2> ? at_k / 2 : at_k);
    unsigned pairs[4];
    if constexpr (sizeof(Bits) == 2) {
      if (vectorized) {
        asm volatile(
            "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(to))),
            "l"(from)
            : "memory");
        return;
      }
      const uint4 gathered = gather<uint4>(from, stride, count);
      memcpy(pairs, &gathered, sizeof pairs);
    } else if constexpr (is_same<Element, e2m1x2>) {
      const unsigned bits =
          vectorized ? *reinterpret_cast<const unsigned*>(from) : gather<unsigned>(from, stride, count / 2);
      const float scale = count == 0 ? 0 : e4m3::decode(*block_scale_address(scales, batch, row, at_k, k));
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] = f16::encode(e2m1x2::decode(bits >> 8 * i) * scale, e2m1x2::decode(bits >> (8 * i + 4)) * scale);
    } else {
      using Fp8x8 = unsigned long long;
      const Fp8x8 bits = vectorized ? *reinterpret_cast<const Fp8x8*>(from) : gather<Fp8x8>(from, stride, count);
#pragma unroll
      for (int i = 0; i < 4; ++i) pairs[i] = Element::to_f16_pair(bits >> 16 * i);
    }
    *reinterpret_cast<uint4*>(to) = {pairs[0], pairs[1], pairs[2], pairs[3]};
  }

  /// Reads `count` elements one at a time, and packs them into a `Vector` with zeros after them.
  template <class Vector>
  static Vector gather(const Bits* from, long long stride, int count) {
    Bits items[sizeof(Vector) / sizeof(Bits)];
#pragma unroll
    for (int i = 0; i < static_cast<int>(sizeof(Vector) / sizeof(Bits)); ++i)
      items[i] = i < count ? from[i * stride] : 0;
    Vector vector;
    memcpy(&vector, items, sizeof vector);
    return vector;
  }
};

}  // namespace preheat::fusion::device::portable
