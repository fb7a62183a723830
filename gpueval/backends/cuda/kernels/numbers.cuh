// Arithmetic with NumPy's meaning, on the four types that kernels compute in: bool, i64, u64 and double.
//
// CuPy compiles with -ftz=true, which takes float32 subnormals for zero. So narrow floats are held as the bits of a
// float32. They are compared as integers, and converted by PTX that is written out here, which that option leaves alone.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr u64 SIGN_BIT = 1ULL << 63;
constexpr u64 INFINITY_BITS = 0x7ffULL << 52;

INLINE u64 bits_of(double x) { return (u64)__double_as_longlong(x); }
INLINE double from_bits(u64 bits) { return __longlong_as_double((i64)bits); }
INLINE double infinity() { return from_bits(INFINITY_BITS); }

INLINE double from_float32(u32 bits) {
  double x;
  asm("cvt.f64.f32 %0, %1;" : "=d"(x) : "f"(__uint_as_float(bits)));
  return x;
}
INLINE u32 to_float32(double x) {
  float nearest;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(nearest) : "d"(x));
  return __float_as_uint(nearest);
}
INLINE u32 widen_float16(u16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return __float_as_uint(x);
}
INLINE u32 widen_bfloat16(u16 bits) { return (u32)bits << 16; }

// Signed keys that order floats as their values do, with -0.0 equal to 0.0. Minus infinity has the lowest key of all,
// so a NaN with the sign bit wraps round, and every NaN is above infinity. functions.py has the same keys for constants.
INLINE i32 score_key(u32 bits) { return (i32)(((i32)bits < 0 ? 0x80000000u - bits : bits) - (1u << 23)); }
INLINE i64 score_key(double x) {
  return (i64)(((i64)bits_of(x) < 0 ? SIGN_BIT - bits_of(x) : bits_of(x)) - (1ULL << 52));
}
INLINE bool is_number(i32 key) { return key <= score_key(0x7f800000u); }
INLINE bool is_number(i64 key) { return key <= score_key(infinity()); }
INLINE bool key_less(i32 a, i32 b) { return (a < b) & is_number(b); }
INLINE bool key_less_equal(i32 a, i32 b) { return (a <= b) & is_number(b); }

// A key that ascends with the value, with NaN last. No value has the key 0.
INLINE u64 order_key(double x) { return x != x ? ~0ULL : bits_of(x) & SIGN_BIT ? ~bits_of(x) : bits_of(x) | SIGN_BIT; }
INLINE double from_order_key(u64 key) { return from_bits(key & SIGN_BIT ? key ^ SIGN_BIT : ~key); }

// Signed overflow is undefined in C++, so integers wrap as unsigned ones.
template <class T> INLINE T plus(T a, T b) { return a + b; }
template <class T> INLINE T minus(T a, T b) { return a - b; }
template <class T> INLINE T times(T a, T b) { return a * b; }
INLINE i64 plus(i64 a, i64 b) { return (i64)((u64)a + (u64)b); }
INLINE i64 minus(i64 a, i64 b) { return (i64)((u64)a - (u64)b); }
INLINE i64 times(i64 a, i64 b) { return (i64)((u64)a * (u64)b); }
template <class T> INLINE T negated(T a) { return minus((T)0, a); }
INLINE double negated(double a) { return -a; }
template <class T> INLINE T magnitude(T a) { return a < (T)1 ? negated(a) : a; }
INLINE double magnitude(double a) { return fabs(a); }
template <class T> INLINE T sign_of(T a) { return a > (T)0 ? (T)1 : a == (T)0 ? (T)0 : a != a ? a : (T)-1; }
template <class T> INLINE T greatest(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T least(T a, T b) { return a < b || a != a ? a : b; }
INLINE i64 clamp_index(i64 index, i64 size) { return (u64)index < (u64)size ? index : 0; }
INLINE i64 to_integer(double x) { return fabs(x) < 9223372036854775808.0 ? (i64)x : (i64)SIGN_BIT; }

template <class T> INLINE T shift_left(T a, T by) { return (u64)by < 64 ? (T)((u64)a << by) : 0; }
INLINE i64 shift_right(i64 a, i64 by) { return a >> ((u64)by < 64 ? by : 63); }
INLINE u64 shift_right(u64 a, u64 by) { return by < 64 ? a >> by : 0; }

// Division rounds down, and a remainder has the divisor's sign.
INLINE u64 modulo(u64 a, u64 b) { return b ? a % b : 0; }
INLINE u64 quotient(u64 a, u64 b) { return b ? a / b : 0; }
INLINE i64 modulo(i64 a, i64 b) {
  const i64 rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
INLINE i64 quotient(i64 a, i64 b) {
  return b == 0 ? 0 : b == -1 ? negated(a) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
INLINE double modulo(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
INLINE double quotient(double a, double b) {
  const double rest = fmod(a, b);
  return b == 0 ? a / b : rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

template <class T>
INLINE T power(T base, T exponent) {
  T result = 1;
  for (; exponent > 0; exponent >>= 1, base = times(base, base))
    if (exponent & 1) result = times(result, base);
  return result;
}
INLINE double power(double base, double exponent) { return pow(base, exponent); }

INLINE double log_add_exp(double a, double b) {
  return a == b ? a + 0.6931471805599453 : greatest(a, b) + log1p(exp(-fabs(a - b)));
}
