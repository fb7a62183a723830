// What every part shares: number types, failures, settings and counters.
//
// Global objects in this library are made with `new` and never destroyed, since programs call CUDA while they exit.
#pragma once

#include <driver_types.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#define EXPORT __attribute__((visibility("default")))

using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

// New memory is filled with this, so that reading what was never written gives a wrong result.
constexpr u8 GARBAGE = 0xcb;

// A 16-bit float with this many bits of exponent. It is rounded in the processor's current direction.
template <int EXPONENT> struct ShortFloat {
  static constexpr int FRACTION = 15 - EXPONENT, BIAS = (1 << (EXPONENT - 1)) - 1;
  static constexpr u16 SIGN = 0x8000, INFINITE = ((1 << EXPONENT) - 1) << FRACTION, NOT_A_NUMBER = 0x7fff;
  u16 bits;

  ShortFloat() = default;
  ShortFloat(double x) : bits(std::isnan(x) ? NOT_A_NUMBER : (std::signbit(x) ? SIGN : 0) | magnitude_bits(x)) {}

  operator double() const {
    const u64 sign = u64(bits & SIGN) << 48, moved = u64(bits & ~SIGN) << (52 - FRACTION);
    if ((bits & INFINITE) == INFINITE) return std::bit_cast<double>(sign | moved | 0x7ffull << 52);
    const int exponent = bits >> FRACTION & (2 * BIAS + 1), fraction = bits & ((1 << FRACTION) - 1);
    const double step = std::bit_cast<double>(sign | u64(1023 + std::max(exponent, 1) - BIAS - FRACTION) << 52);
    return (exponent ? fraction + (1 << FRACTION) : fraction) * step;
  }

 private:
  static u16 magnitude_bits(double x) {
    if (std::isinf(x)) return INFINITE;
    const int exponent = x == 0 ? 1 - BIAS : std::max(std::ilogb(x), 1 - BIAS);
    const i64 steps = std::fabs(std::nearbyint(std::ldexp(x, FRACTION - exponent)));
    const i64 rounded = (i64(exponent + BIAS - 1) << FRACTION) + steps;
    const bool rounds_outwards = std::fabs(std::nearbyint(std::copysign(0.75, x))) == 1;
    return std::min<i64>(rounded, rounds_outwards ? INFINITE : INFINITE - 1);
  }
};
using f16 = ShortFloat<5>;
using bf16 = ShortFloat<8>;

template <class T> constexpr bool is_short_float = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;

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

inline void trace(const std::string& what) {
  static const bool on = setting("SOFTGPU_TRACE", 0);
  if (on) fprintf(stderr, "softgpu: %s\n", what.c_str());
}

// costs.py reads these fields, in this order.
struct Counters {
  u64 launches, library_calls, waits, bytes_downloaded, bytes_uploaded;
  u64 warp_instructions, float64_instructions, bytes_moved;
};
extern "C" EXPORT Counters softgpu_counters;
