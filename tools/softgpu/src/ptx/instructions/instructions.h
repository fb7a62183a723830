// What the files that give instructions their meaning share.
#pragma once

#include "ptx/opcode.h"
#include "ptx/warp.h"

// Each returns the function that runs the instruction, and may set its mode; or null, if it does not know it.
Run decode_control(const Opcode&, Instruction&);
Run decode_move(const Opcode&, int results, Instruction&);
Run decode_memory(const Opcode&, int results, Instruction&);
Run decode_conversion(const Opcode&, Instruction&);
Run decode_comparison(const Opcode&, Instruction&);
Run decode_float(const Opcode&, Instruction&);
Run decode_integer(const Opcode&, Instruction&);

using i128 = __int128;
using u128 = unsigned __int128;

template <class T> constexpr bool is_float = std::is_floating_point_v<T> || is_short_float<T>;
template <class T> constexpr int bits_in = 8 * sizeof(T);

// With .ftz, a float32 subnormal is taken for zero, both as an operand and as a result.
inline u32 flushed(u32 bits, bool flush) { return flush && !(bits & 0x7f800000) ? bits & 0x80000000 : bits; }

// The T in a register. A 16-bit float is computed as a double, and so is rounded only once.
template <class T> auto get(u64 bits, bool flush = false) {
  if constexpr (is_short_float<T>) return (double)std::bit_cast<T>((u16)bits);
  else if constexpr (std::is_same_v<T, float>) return std::bit_cast<float>(flushed(bits, flush));
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<double>(bits);
  else if constexpr (std::is_same_v<T, bool>) return (bool)(bits & 1);
  else return (T)bits;
}

// A register that holds the value as a T.
template <class T> u64 put(auto value, bool flush = false) {
  if constexpr (is_short_float<T>) return T((double)value).bits;
  else if constexpr (std::is_same_v<T, float>)
    return value != value ? 0x7fffffff : flushed(std::bit_cast<u32>((float)value), flush);
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<u64>((double)value);
  else return (u64)(T)value;
}

// The instruction `d = F(a, b, c, e)` in each lane, where d, a, b and c have these types and e is a u32.
template <class D, class A, class B, class C, class F> Run in_each_lane(F) {
  return [](Warp& w, const Instruction& i, u32 lanes) {
    u64 *d = w[i.operand[0]], *a = w[i.operand[1]], *b = w[i.operand[2]], *c = w[i.operand[3]], *e = w[i.operand[4]];
    const bool flush = i.flush;
    const auto compute = [&](int lane) {
      const auto result = F{}(get<A>(a[lane], flush), get<B>(b[lane], flush), get<C>(c[lane], flush), (u32)e[lane], i);
      d[lane] = put<D>(result, flush);
    };
    if (lanes == ALL_LANES) {
#pragma GCC ivdep
      for (int lane = 0; lane < LANES; lane++) compute(lane);
    } else {
      EACH_LANE(lane, lanes) compute(lane);
    }
    if constexpr (is_float<D>)
      if (i.saturate)
        EACH_LANE(lane, lanes) d[lane] = put<D>(get<D>(d[lane]) > 0 ? std::min<double>(get<D>(d[lane]), 1) : 0);
  };
}

// An instruction as an expression in its operands a, b, c and e, and in the Instruction i.
#define TYPED(D, A, B, C, ...) \
  in_each_lane<D, A, B, C>([](auto a, auto b, auto c, u32 e, const Instruction& i) { return __VA_ARGS__; })
// The same, where the result and the operands are all of type T.
#define ALIKE(...) TYPED(T, T, T, T, __VA_ARGS__)

// These return `f<T>()` for the C++ type of a PTX type, or null if it is not of their kind.
template <class F> Run for_integer(const std::string& type, F f) {
  if (type == "s8") return f.template operator()<i8>();
  if (type == "s16") return f.template operator()<i16>();
  if (type == "s32") return f.template operator()<i32>();
  if (type == "s64") return f.template operator()<i64>();
  if (type == "u8" || type == "b8") return f.template operator()<u8>();
  if (type == "u16" || type == "b16") return f.template operator()<u16>();
  if (type == "u32" || type == "b32") return f.template operator()<u32>();
  if (type == "u64" || type == "b64") return f.template operator()<u64>();
  return nullptr;
}

template <class F> Run for_float(const std::string& type, F f) {
  if (type == "f16") return f.template operator()<f16>();
  if (type == "bf16") return f.template operator()<bf16>();
  if (type == "f32") return f.template operator()<float>();
  if (type == "f64") return f.template operator()<double>();
  return nullptr;
}

template <class F> Run for_number(const std::string& type, F f) {
  const Run run = for_integer(type, f);
  return run ? run : for_float(type, f);
}

// How an atomic, or a reduction across lanes, combines two values.
enum Combination { ADD, MIN, MAX, AND, OR, XOR, EXCHANGE, COMPARE_AND_SWAP, INCREMENT, DECREMENT };

inline Combination combination_of(const Opcode& op) {
  return op.choose<Combination>({{"add", ADD},
                                 {"min", MIN},
                                 {"max", MAX},
                                 {"and", AND},
                                 {"or", OR},
                                 {"xor", XOR},
                                 {"exch", EXCHANGE},
                                 {"cas", COMPARE_AND_SWAP},
                                 {"inc", INCREMENT},
                                 {"dec", DECREMENT}});
}

template <class T> u64 combined(const Instruction& i, u64 old_bits, u64 b_bits, u64 c_bits = 0) {
  const auto old = get<T>(old_bits, i.flush), b = get<T>(b_bits, i.flush);
  switch (i.mode) {
    case ADD: return put<T>(old + b, i.flush);
    case MIN: return old < b ? old_bits : b_bits;
    case MAX: return old > b ? old_bits : b_bits;
    case AND: return old_bits & b_bits;
    case OR: return old_bits | b_bits;
    case XOR: return old_bits ^ b_bits;
    case EXCHANGE: return b_bits;
    case COMPARE_AND_SWAP: return old == b ? c_bits : old_bits;
    case INCREMENT: return old >= b ? 0 : old_bits + 1;
    default: return old == 0 || old > b ? b_bits : old_bits - 1;
  }
}

inline Space space_of(const Opcode& op) {
  return op.choose<Space>(
      {{"global", GLOBAL}, {"const", GLOBAL}, {"shared", SHARED}, {"local", LOCAL}, {"param", PARAM}});
}
