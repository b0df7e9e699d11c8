// CRC-32 as zlib computes it.
//
// A CRC is linear: over GF(2), modulo its polynomial, it is the sum of every word times x^(8n),
// where n is the word's distance in bytes from the end. So the threads need no contiguous pieces.
// Each sums its own strided, coalesced share by Horner's rule, and the shares add up by XOR.
#include "sweep.cuh"

// Polynomials are bit-reversed: the top bit is x^0.
constexpr u32 kOne = 1u << 31;
constexpr u32 kModulus = 0xedb88320;

__host__ __device__ constexpr u32 multiply(u32 a, u32 b) {
  u32 product = 0;
  for (; a != 0; a <<= 1) {
    if (a & kOne) product ^= b;
    b = b >> 1 ^ (b & 1 ? kModulus : 0);
  }
  return product;
}

struct Powers {
  u32 of_bit[64]{kOne >> 8};  // x^(8 * 2^bit)

  constexpr Powers() {
    for (int bit = 1; bit < 64; bit++) of_bit[bit] = multiply(of_bit[bit - 1], of_bit[bit - 1]);
  }
};

__constant__ const Powers powers;

// advance multiplies by x^(8 * bytes), as feeding that many zeros to the CRC would.
__device__ u32 advance(u32 crc, u64 bytes) {
  for (int bit = 0; bytes != 0; bit++, bytes >>= 1)
    if (bytes & 1) crc = multiply(powers.of_bit[bit], crc);
  return crc;
}

// An Advancer is advance for one distance, by table. Five-bit digits give a table one entry in each
// bank of shared memory, so that its seven lookups never conflict, as four by the byte would.
struct Advancer {
  static constexpr int kDigitBits = 5, kEntries = 1 << kDigitBits, kDigits = 7;
  static_assert(kDigits * kEntries <= kBlockThreads);

  u32 tables[kDigits][kEntries];

  __device__ void prepare(u64 bytes) {
    const u32 digit = threadIdx.x / kEntries, value = threadIdx.x % kEntries;
    if (digit < kDigits) tables[digit][value] = advance(value << digit * kDigitBits, bytes);
    __syncthreads();
  }

  __device__ u32 operator()(u32 crc) const {
    u32 product = 0;
#pragma unroll
    for (int digit = 0; digit < kDigits; digit++) product ^= tables[digit][(crc >> digit * kDigitBits) % kEntries];
    return product;
  }
};

KERNEL checksum(u32* partials, const u8* data, u64 size) {
  __shared__ Advancer advance_by_stride;
  advance_by_stride.prepare(vector_stride());

  // zlib starts from all ones, and inverts the result.
  u32 crc = grid_rank() == 0 ? ~advance(~0u, size) : 0;

  uint4 sums{};  // one for each word of a vector
  u64 last = size;
  sweep<u8>(data, size, [&](u64 at, auto pack) {
    if constexpr (pack.is_vector) {
      const uint4 words = bit_cast<uint4>(pack);
      sums = {advance_by_stride(sums.x) ^ words.x, advance_by_stride(sums.y) ^ words.y,
              advance_by_stride(sums.z) ^ words.z, advance_by_stride(sums.w) ^ words.w};
      last = at;
    } else {
      crc ^= advance(pack.elements[0], size - at);
    }
  });

  if (last != size) {
    const u32 sum = advance(advance(advance(sums.x, 4) ^ sums.y, 4) ^ sums.z, 4) ^ sums.w;
    crc ^= advance(sum, size - (last + offsetof(uint4, w)));
  }
  reduce_block(partials, crc, [](u32 a, u32 b) { return a ^ b; });
}
