// A sum of doubles that neither drifts nor overflows. sum.go has the same layout.
#pragma once

#include "types.cuh"

// A CompensatedSum keeps what each addition rounds away (Knuth's TwoSum).
struct CompensatedSum {
  f64 rounded, error;

  __device__ void operator+=(f64 x) {
    const f64 sum = rounded + x, taken = sum - rounded;
    error += (rounded - (sum - taken)) + (x - taken);
    rounded = sum;
  }

  __device__ void operator+=(CompensatedSum other) {
    *this += other.rounded;
    error += other.error;
  }
};

// A FloatSum scales down only the terms that could overflow: scaling the rest would lose the tiniest.
struct FloatSum {
  CompensatedSum ordinary, huge;  // huge counts in units of 2^64

  __device__ void operator+=(f64 x) {
    if (fabs(x) < 0x1p960)
      ordinary += x;
    else
      huge += x * 0x1p-64;
  }

  __device__ void operator+=(FloatSum other) {
    ordinary += other.ordinary;
    huge += other.huge;
  }
};
