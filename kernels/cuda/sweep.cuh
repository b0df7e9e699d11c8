// Walks a range of any length and alignment, and touches no byte outside it.
//
// The whole grid advances together, front to back. Managed memory therefore faults in one dense
// window, which the driver answers with large migrations, and no page is needed twice.
#pragma once

#include "grid.cuh"

constexpr int kVectorBytes = sizeof(uint4);
constexpr int kCacheLineBytes = 128;

// vector_stride is the distance from each of a thread's vectors to its next.
__device__ inline u64 vector_stride() { return grid_threads() * kVectorBytes; }

// A Pack is what a thread handles at once: an aligned vector, or one loose element at any address.
template <typename T, int N>
struct Pack {
  static constexpr bool is_vector = N * sizeof(T) == kVectorBytes;

  T elements[N];

  // The address must be aligned for a Unit.
  template <typename Unit = std::conditional_t<is_vector, uint4, u8>>
  __device__ static Pack load(const u8* from) {
    Unit units[sizeof(Pack) / sizeof(Unit)];
    auto source = reinterpret_cast<const Unit*>(from);
    for (Unit& unit : units) unit = *source++;
    return bit_cast<Pack>(units);
  }

  __device__ void store(u8* to) const {
    if constexpr (is_vector) {
      *reinterpret_cast<uint4*>(to) = bit_cast<uint4>(*this);
    } else {
      // Bytes are picked with PRMT because ptxas (12.0, and driver 580) compiles a plain store of a
      // fresh f16's low byte as a conversion of its value.
      uint2 bits{};
      memcpy(&bits, this, sizeof(Pack));
      for (u32 i = 0; i < sizeof(Pack); i++) to[i] = __byte_perm(bits.x, bits.y, i);
    }
  }
};

template <typename T>
using Vector = Pack<T, kVectorBytes / sizeof(T)>;

// A Split divides a whole number of elements into vectors, at offsets [begin, end), and the loose
// elements on either side. Where elements straddle the vectors' boundaries, all of them are loose.
template <typename T>
struct Split {
  u64 begin, end, size;

  __device__ Split(const u8* data, u64 size) : size(size) {
    // Warps that share cache lines would write a third slower.
    const u64 lead = -u64(data) % kCacheLineBytes;
    begin = lead % sizeof(T) == 0 ? min(lead, size) : size;
    end = size - (size - begin) % kVectorBytes;
  }

  __device__ u64 first_vector() const { return begin + grid_rank() * kVectorBytes; }

  template <typename Visit>
  __device__ void for_each_loose(Visit visit) const {
    u64 skipped = end - begin;
#pragma unroll 1
    for (u64 at = grid_rank() * sizeof(T); at < size - skipped; at += grid_threads() * sizeof(T))
      visit(at < begin ? at : at + skipped);
  }
};

// sweep calls visit(offset, pack) with this thread's share: its loose elements, then its vectors in order.
template <typename T, typename Visit>
__device__ void sweep(const u8* data, u64 size, Visit visit) {
  const Split<T> split(data, size);
  split.for_each_loose([&](u64 at) { visit(at, Pack<T, 1>::load(data + at)); });

  // Memory is saturated only if each thread issues several loads before it waits for one.
  constexpr int kInFlight = 4;
  const u64 stride = vector_stride();
  u64 at = split.first_vector();
#pragma unroll 1
  for (; at + (kInFlight - 1) * stride < split.end; at += kInFlight * stride) {
    Vector<T> batch[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; i++) batch[i] = Vector<T>::load(data + at + i * stride);
#pragma unroll
    for (int i = 0; i < kInFlight; i++) visit(at + i * stride, batch[i]);
  }
#pragma unroll 1
  for (; at < split.end; at += stride) visit(at, Vector<T>::load(data + at));
}
