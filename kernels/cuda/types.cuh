// The element types, under the names that users give them.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using i32 = int;
using i64 = long long;
using i128 = __int128;
using f16 = __half;
using bf16 = __nv_bfloat16;
using f32 = float;
using f64 = double;

// Wide is the type that arithmetic on a T is done in.
template <typename T>
using Wide = std::conditional_t<sizeof(T) == 8, T, std::conditional_t<std::is_integral_v<T>, i32, f32>>;

template <typename T>
constexpr T largest = T(~0ull >> (64 - 8 * sizeof(T) + std::is_signed_v<T>));

template <typename To, typename From>
__device__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
