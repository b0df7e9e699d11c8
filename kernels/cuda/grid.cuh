// The grid that every kernel runs on: as many blocks as the GPU holds at once. launch.go sizes it.
#pragma once

#include "types.cuh"

constexpr int kBlockThreads = 256;
constexpr int kBlocksPerProcessor = 4;

#define KERNEL extern "C" __global__ __launch_bounds__(kBlockThreads, kBlocksPerProcessor) void

__device__ inline u64 grid_rank() { return u64(blockIdx.x) * kBlockThreads + threadIdx.x; }
__device__ inline u64 grid_threads() { return u64(gridDim.x) * kBlockThreads; }

// reduce_block leaves one partial result a block, for the host to finish.
// With no atomics, a floating-point result is the same on every run.
template <typename T, typename Combine>
__device__ void reduce_block(T* partials, T mine, Combine combine) {
  __shared__ T values[kBlockThreads];
  values[threadIdx.x] = mine;
#pragma unroll 1
  for (u32 half = kBlockThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] = mine = combine(mine, values[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) partials[blockIdx.x] = mine;
}
