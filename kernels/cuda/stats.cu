#include "sum.cuh"
#include "sweep.cuh"

// A Summary describes some elements. Its sum, min and max are of the finite ones.
template <typename Sum, typename Count, typename Value>
struct Summary {
  Sum sum;
  Count finite, nans;
  Value min, max;

  __device__ static Summary empty() {
    if constexpr (std::is_integral_v<Value>)
      return {{}, 0, 0, largest<Value>, ~largest<Value>};
    else
      return {{}, 0, 0, INFINITY, -INFINITY};
  }

  __device__ void add(Value x) {
    if constexpr (std::is_floating_point_v<Value>) {
      nans += isnan(x);
      if (!isfinite(x)) return;
    }
    merge(Summary<Value, Count, Value>{x, 1, 0, x, x});
  }

  template <typename Other>
  __device__ void merge(const Other& other) {
    sum += other.sum;
    finite += other.finite;
    nans += other.nans;
    min = ::min(min, Value(other.min));
    max = ::max(max, Value(other.max));
  }
};

// What a block reports. stats.go has the same layout.
template <typename T>
using Partial = std::conditional_t<std::is_integral_v<T>, Summary<i128, u64, i64>, Summary<FloatSum, u64, f64>>;

// A thread keeps narrower totals than its block, for speed. They hold a share of up to 16 MiB,
// which is 16 GiB for each multiprocessor.
template <typename T, typename ThreadSum>
__device__ void stats(Partial<T>* partials, const u8* data, u64 size) {
  auto share = Summary<ThreadSum, u32, Wide<T>>::empty();
  sweep<T>(data, size, [&](u64, auto pack) {
#pragma unroll
    for (T element : pack.elements) share.add(Wide<T>(element));
  });

  auto partial = Partial<T>::empty();
  partial.merge(share);
  reduce_block(partials, partial, [](Partial<T> a, Partial<T> b) {
    a.merge(b);
    return a;
  });
}

#define STATS(T, ThreadSum) \
  KERNEL stats_##T(Partial<T>* partials, const u8* data, u64 size) { stats<T, ThreadSum>(partials, data, size); }

STATS(u8, u32)
STATS(i32, i64)
STATS(i64, i128)
STATS(f16, f64)
STATS(bf16, f64)
STATS(f32, f64)
STATS(f64, FloatSum)
