#include "sweep.cuh"

template <typename T, typename Map>
__device__ void transform(u8* data, u64 size, Map map) {
  sweep<T>(data, size, [&](u64 at, auto pack) {
#pragma unroll
    for (T& element : pack.elements) element = map(element);
    pack.store(data + at);
  });
}

// A Factor is a sign and a 64.128 fixed-point magnitude. factor.go says why that is exact.
struct Factor {
  u64 negative, whole, fraction_high, fraction_low;

  // The product, rounded to nearest even, and saturated.
  template <typename T>
  __device__ T operator()(T x) const {
    using Unsigned = std::make_unsigned_t<T>;
    using Product = std::conditional_t<sizeof(T) == 8, u128, u64>;
    const bool below_zero = Wide<T>(x) < 0;
    const u64 magnitude = Unsigned(below_zero ? -Unsigned(x) : x);

    const u128 fraction = u128(magnitude) * fraction_high + __umul64hi(magnitude, fraction_low);
    const Unsigned multiple = min(whole, u64(largest<Unsigned>));  // any more would saturate alike
    Product product = Product(magnitude) * multiple + u64(fraction >> 64);
    product += (u64(fraction) | u64(product) % 2) > 1ull << 63;

    const bool negate = below_zero != bool(negative);
    const Unsigned limit = negate ? ~Unsigned(largest<T>) : largest<T>;
    const Unsigned clamped = product < limit ? Unsigned(product) : limit;
    return negate ? -clamped : clamped;
  }
};

template <typename T>
__device__ void scale_integers(u8* data, u64 size, Factor factor) {
  if constexpr (sizeof(T) == 1) {
    // Bytes arrive faster than they can be multiplied, but there are only 256 products.
    static_assert(kBlockThreads == 256);
    __shared__ T products[256];
    products[threadIdx.x] = factor(T(threadIdx.x));
    __syncthreads();
    transform<T>(data, size, [&](T x) { return products[x]; });
  } else {
    transform<T>(data, size, factor);
  }
}

#define SCALE_INTEGERS(T)                                                                              \
  KERNEL scale_##T(u8* data, u64 size, u64 negative, u64 whole, u64 fraction_high, u64 fraction_low) { \
    scale_integers<T>(data, size, {negative, whole, fraction_high, fraction_low});                     \
  }

#define SCALE_FLOATS(T)                                                              \
  KERNEL scale_##T(u8* data, u64 size, f64 factor) {                                 \
    transform<T>(data, size, [=](T x) { return T(Wide<T>(x) * Wide<T>(factor)); });  \
  }

SCALE_INTEGERS(u8)
SCALE_INTEGERS(i32)
SCALE_INTEGERS(i64)
SCALE_FLOATS(f16)
SCALE_FLOATS(bf16)
SCALE_FLOATS(f32)
SCALE_FLOATS(f64)
