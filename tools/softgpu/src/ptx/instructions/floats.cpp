// Floating-point arithmetic, comparisons and conversions. Approximate instructions are exact here.

#include "ptx/instructions/instructions.h"

namespace {

enum Bound { LEAST, GREATEST };

// -0 is less than 0 here. Unless `keep_nan`, a NaN loses to any number.
template <class T> T bound(Bound which, T a, T b, bool keep_nan) {
  if (a != a || b != b) return keep_nan ? a + b : a != a ? b : a;
  const bool a_is_greater = a == b ? std::signbit(b) : a > b;
  return a_is_greater == (which == GREATEST) ? a : b;
}

template <class T> Run classify(const Opcode& op) {
  if (op.has("finite")) return TYPED(bool, T, T, T, std::isfinite(a));
  if (op.has("infinite")) return TYPED(bool, T, T, T, std::isinf(a));
  if (op.has("number")) return TYPED(bool, T, T, T, a == a);
  if (op.has("notanumber")) return TYPED(bool, T, T, T, a != a);
  if (op.has("normal")) return TYPED(bool, T, T, T, std::isnormal(a) || a == 0);
  return TYPED(bool, T, T, T, std::fpclassify(a) == FP_SUBNORMAL);
}

template <class T> Run arithmetic(const Opcode& op) {
  const std::string& name = op.name;
  if (name == "add") return ALIKE(a + b);
  if (name == "sub") return ALIKE(a - b);
  if (name == "mul") return ALIKE(a * b);
  if (name == "div") return ALIKE(a / b);
  if (name == "fma" || name == "mad") return ALIKE(std::fma(a, b, c));
  if (name == "abs") return ALIKE(std::fabs(a));
  if (name == "neg") return ALIKE(-a);
  if (name == "min") return ALIKE(bound(LEAST, a, b, i.mode));
  if (name == "max") return ALIKE(bound(GREATEST, a, b, i.mode));
  if (name == "copysign") return ALIKE(std::copysign(b, a));
  if (name == "rcp") return ALIKE(1 / a);
  if (name == "sqrt") return ALIKE(std::sqrt(a));
  if (name == "rsqrt") return ALIKE(1 / std::sqrt((double)a));
  if (name == "ex2") return ALIKE(std::exp2((double)a));
  if (name == "lg2") return ALIKE(std::log2((double)a));
  if (name == "sin") return ALIKE(std::sin((double)a));
  if (name == "cos") return ALIKE(std::cos((double)a));
  if (name == "tanh") return ALIKE(std::tanh((double)a));
  return name == "testp" ? classify<T>(op) : nullptr;
}

// A comparison's mode has the relations for which it holds, and how that is then joined with its operand c.
enum Comparison { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, AND_C = 16, OR_C = 32, XOR_C = 64 };

template <class T> bool compared(T a, T b, bool c, int mode) {
  const bool holds = mode & (a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED);
  return mode & AND_C ? holds && c : mode & OR_C ? holds || c : mode & XOR_C ? holds != c : holds;
}

// A conversion's mode says whether a float is first rounded to a whole number.
template <class D, class S> auto converted(auto a, const Instruction& i) {
  using Limits = std::numeric_limits<D>;
  if constexpr (is_float<S> && is_float<D>) {
    return i.mode ? std::nearbyint((double)a) : (double)a;
  } else if constexpr (is_float<S>) {
    const double whole = std::nearbyint((double)a);
    if (a != a) return (D)(sizeof(S) == 8 || sizeof(D) == 8 ? 1ull << (bits_in<D> - 1) : 0);
    return whole <= (double)Limits::min() ? Limits::min() : whole >= (double)Limits::max() ? Limits::max() : (D)whole;
  } else if constexpr (is_float<D>) {
    return a;
  } else {
    return i.saturate ? (D)std::clamp<i128>(a, Limits::min(), Limits::max()) : (D)a;
  }
}

}  // namespace

Run decode_float(const Opcode& op, Instruction& made) {
  made.mode = op.has("NaN");
  return for_float(op.type, [&]<class T>() { return arithmetic<T>(op); });
}

Run decode_comparison(const Opcode& op, Instruction& made) {
  made.mode = op.choose<int>({{"eq", EQUAL},
                              {"equ", EQUAL | UNORDERED},
                              {"ne", LESS | GREATER},
                              {"neu", LESS | GREATER | UNORDERED},
                              {"lt", LESS},
                              {"lo", LESS},
                              {"ltu", LESS | UNORDERED},
                              {"le", LESS | EQUAL},
                              {"ls", LESS | EQUAL},
                              {"leu", LESS | EQUAL | UNORDERED},
                              {"gt", GREATER},
                              {"hi", GREATER},
                              {"gtu", GREATER | UNORDERED},
                              {"ge", GREATER | EQUAL},
                              {"hs", GREATER | EQUAL},
                              {"geu", GREATER | EQUAL | UNORDERED},
                              {"num", LESS | EQUAL | GREATER},
                              {"nan", UNORDERED}});
  made.mode |= op.choose<int>({{"and", AND_C}, {"or", OR_C}, {"xor", XOR_C}});
  // The constant is the result's way of saying "true".
  const std::string& result = op.types[0];
  if (op.name == "setp") made.constant = 1;
  else if (result == "f32") made.constant = put<float>(1);
  else if (result == "f16") made.constant = put<f16>(1);
  else if (result == "bf16") made.constant = put<bf16>(1);
  else made.constant = ~0ull;
  return for_number(op.type,
                    []<class T>() { return TYPED(u64, T, T, bool, compared(a, b, c, i.mode) ? i.constant : 0); });
}

Run decode_conversion(const Opcode& op, Instruction& made) {
  if (op.types.size() != 2 || op.has("relu") || op.has("satfinite")) return nullptr;
  made.mode = op.has("rni") || op.has("rmi") || op.has("rpi") || op.has("rzi");
  if (op.types[0] == "f16x2") return TYPED(u32, float, float, u32, put<f16>(a) << 16 | put<f16>(b));
  if (op.types[0] == "bf16x2") return TYPED(u32, float, float, u32, put<bf16>(a) << 16 | put<bf16>(b));
  return for_number(op.types[0], [&]<class D>() {
    return for_number(op.type, []<class S>() { return TYPED(D, S, u8, u8, converted<D, S>(a, i)); });
  });
}
