// What every part shares: number types, failures, counters and device memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <driver_types.h>

#define EXPORT __attribute__((visibility("default")))

using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using f16 = _Float16;

struct bf16 {
  u16 bits;
  bf16() = default;
  bf16(double x) {
    if (x != 0 && std::isfinite(x)) {
      const double step = std::ldexp(1.0, std::max(std::ilogb(x), -126) - 7);
      x = std::nearbyint(x / step) * step;
    }
    bits = x != x ? 0x7fff : std::bit_cast<u32>((float)x) >> 16;
  }
  operator float() const { return std::bit_cast<float>((u32)bits << 16); }
};

// Thrown anywhere, and turned into a return code at the API. The driver's codes have the same numbers.
struct Failure {
  cudaError code;
  std::string why;
};

inline void require(bool holds, cudaError code, const char* why) {
  if (!holds) throw Failure{code, why};
}

inline i64 setting(const char* name, i64 otherwise) {
  const char* text = getenv(name);
  return text && *text ? atoll(text) : otherwise;
}

// costs.py reads these fields, in this order.
struct Counters {
  u64 launches, library_calls, waits, bytes_downloaded, bytes_uploaded;
  u64 warp_instructions, float64_instructions, bytes_moved;
};
extern "C" EXPORT Counters softgpu_counters;

// One allocation. Device addresses are not mapped in the process: the bytes are at `data`.
struct Allocation {
  u64 start = 0, size = 0;
  u8* data = nullptr;
  int device = 0;
  cudaMemoryType type = cudaMemoryTypeUnregistered;

  bool holds(u64 address, u64 bytes) const { return address - start < size && bytes <= size - (address - start); }
  u8* at(u64 address) const { return data + (address - start); }
};

u64 allocate(u64 size, int device, cudaMemoryType type);
const Allocation* allocation_at(u64 address);
const Allocation& reachable(u64 address, u64 bytes, int device);  // by a kernel on `device`; throws if it is not
