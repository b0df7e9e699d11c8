#include "sweep.cuh"

__device__ inline bool differ(Vector<u8> a, Vector<u8> b) {
  const uint4 x = bit_cast<uint4>(a), y = bit_cast<uint4>(b);
  return (x.x ^ y.x) | (x.y ^ y.y) | (x.z ^ y.z) | (x.w ^ y.w);
}

// first_unequal_pack returns the lowest offset of one in this thread's share, or size.
// The vectors are aligned in a, and b is read in the widest Unit that its skew allows.
template <typename Unit>
__device__ u64 first_unequal_pack(const u8* a, const u8* b, u64 size) {
  u64 first = size;
  sweep<u8>(a, size, [&](u64 at, auto pack) {
    bool unequal;
    if constexpr (pack.is_vector)
      unequal = differ(pack, Vector<u8>::load<Unit>(b + at));
    else
      unequal = pack.elements[0] != b[at];
    first = min(first, unequal ? at : size);
  });
  return first;
}

// compare finds how many bytes there are from the first difference to the end: 0 if there is none.
KERNEL compare(u64* partials, const u8* a, u64 size, const u8* b) {
  const u64 skew = u64(a) - u64(b);
  u64 first = skew % sizeof(uint4) == 0 ? first_unequal_pack<uint4>(a, b, size)
              : skew % sizeof(u32) == 0 ? first_unequal_pack<u32>(a, b, size)
                                        : first_unequal_pack<u8>(a, b, size);

  // Finding the byte only now keeps branches out of the sweep.
  const u64 last = min(first + kVectorBytes, size);
  while (first + 1 < last && a[first] == b[first]) first++;
  reduce_block(partials, size - first, [](u64 x, u64 y) { return max(x, y); });
}
