#include "sweep.cuh"

// fill repeats eight bytes. The pattern rotates to meet the address, so one kernel serves every
// type, at full speed at every alignment.
KERNEL fill(u8* data, u64 size, u64 pattern) {
  auto pattern_at = [=](u64 at) { return u64((u128(pattern) << 64 | pattern) >> at % 8 * 8); };

  const Split<u8> split(data, size);
  split.for_each_loose([&](u64 at) { data[at] = u8(pattern_at(at)); });

  const Vector<u64> vector{pattern_at(split.begin), pattern_at(split.begin)};
  for (u64 at = split.first_vector(); at < split.end; at += vector_stride()) vector.store(data + at);
}
