// What each PTX instruction does, for the lanes of a warp. Rounding modes and .ftz are the processor's own, by MXCSR.

#include <limits>

#include "ptx.h"

namespace {

using std::string;
using i128 = __int128;
using u128 = unsigned __int128;

template <class T> constexpr bool is_short_real = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;
template <class T> constexpr bool is_real = std::is_floating_point_v<T> || is_short_real<T>;
template <class T> constexpr int bits_in = 8 * sizeof(T);
template <class T> using Unsigned = std::make_unsigned_t<T>;
template <class T>
using Twice = std::conditional_t<std::is_signed_v<T>, std::conditional_t<sizeof(T) == 8, i128, i64>,
                                 std::conditional_t<sizeof(T) == 8, u128, u64>>;

// 16-bit floats are computed as doubles, and rounded once.
template <class T> auto get(u64 bits) {
  if constexpr (is_short_real<T>) return (double)(float)std::bit_cast<T>((u16)bits);
  else if constexpr (std::is_same_v<T, float>) return std::bit_cast<float>((u32)bits);
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<double>(bits);
  else if constexpr (std::is_same_v<T, bool>) return (bool)(bits & 1);
  else return (T)bits;
}

template <class T> u64 put(auto value) {
  if constexpr (is_short_real<T>) return value != value ? 0x7fff : std::bit_cast<u16>(T((double)value));
  else if constexpr (std::is_same_v<T, float>) return value != value ? 0x7fffffff : std::bit_cast<u32>((float)value);
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<u64>((double)value);
  else return (u64)(T)value;
}

template <class T> T flushed(T x, const Instruction& i) {
  if constexpr (std::is_same_v<T, float>) {
    const u32 bits = std::bit_cast<u32>(x);
    return std::bit_cast<float>(i.flush && !(bits & 0x7f800000) ? bits & 0x80000000 : bits);
  }
  return x;
}

// The instruction `d = F(a, b, c, e)`, with those operands' types.
template <class D, class A, class B, class C, class F> Run each(F) {
  return [](Warp& w, const Instruction& i, u32 lanes) {
    u64 *d = w[i.operand[0]], *a = w[i.operand[1]], *b = w[i.operand[2]], *c = w[i.operand[3]], *e = w[i.operand[4]];
    auto one = [&](int lane) {
      d[lane] = put<D>(F{}(get<A>(a[lane]), get<B>(b[lane]), get<C>(c[lane]), (u32)e[lane], i));
    };
    if (lanes == ~0u) {
#pragma GCC ivdep
      for (int lane = 0; lane < LANES; lane++) one(lane);
    } else {
      EACH_LANE(lane, lanes) one(lane);
    }
    if constexpr (is_real<D>)
      if (i.saturate)
        EACH_LANE(lane, lanes) d[lane] = put<D>(get<D>(d[lane]) > 0 ? std::min<double>(get<D>(d[lane]), 1) : 0);
  };
}
#define TYPED(D, A, B, C, ...) \
  each<D, A, B, C>([](auto a, auto b, auto c, u32 e, const Instruction& i) { return __VA_ARGS__; })
#define ALIKE(...) TYPED(T, T, T, T, __VA_ARGS__)

template <class F> Run for_type(const string& type, F f) {
#define CASE(name, T) \
  if (type == name) return f.template operator()<T>();
  CASE("s8", i8)
  CASE("s16", i16)
  CASE("s32", i32)
  CASE("s64", i64)
  CASE("u8", u8)
  CASE("u16", u16)
  CASE("u32", u32)
  CASE("u64", u64)
  CASE("b8", u8)
  CASE("b16", u16)
  CASE("b32", u32)
  CASE("b64", u64)
  CASE("f16", f16)
  CASE("bf16", bf16)
  CASE("f32", float)
  CASE("f64", double)
  return nullptr;
}

struct Opcode {
  const std::vector<string>& words;
  const string& name = words[0];

  bool has(const char* word) const { return std::find(words.begin() + 1, words.end(), word) != words.end(); }
  int which(std::initializer_list<const char*> choices) const {  // counting from 1; 0 if none
    const auto found = std::ranges::find_if(choices, [&](const char* word) { return has(word); });
    return found == choices.end() ? 0 : found - choices.begin() + 1;
  }
};

// Arithmetic

template <class T> T real_bound(T a, T b, bool greatest, bool keep_nan) {
  if (a != a || b != b) return keep_nan ? a + b : a != a ? b : a;
  return (a == b ? std::signbit(b) : a > b) == greatest ? a : b;
}

template <class T> Run real(const Opcode& op, Instruction& made) {
  const string& name = op.name;
  made.mode =
      name == "testp" ? op.which({"finite", "infinite", "number", "notanumber", "normal", "subnormal"}) : op.has("NaN");
  if (name == "add") return ALIKE(a + b);
  if (name == "sub") return ALIKE(a - b);
  if (name == "mul") return ALIKE(a * b);
  if (name == "div") return ALIKE(a / b);
  if (name == "fma" || name == "mad") return ALIKE(std::fma(a, b, c));
  if (name == "abs") return ALIKE(std::fabs(flushed(a, i)));
  if (name == "neg") return ALIKE(-flushed(a, i));
  if (name == "min") return ALIKE(real_bound(flushed(a, i), flushed(b, i), false, i.mode));
  if (name == "max") return ALIKE(real_bound(flushed(a, i), flushed(b, i), true, i.mode));
  if (name == "copysign") return ALIKE(std::copysign(b, a));
  if (name == "rcp") return ALIKE(1 / a);
  if (name == "sqrt") return ALIKE(std::sqrt(a));
  if (name == "rsqrt") return ALIKE(1 / std::sqrt((double)a));
  if (name == "ex2") return ALIKE(std::exp2((double)a));
  if (name == "lg2") return ALIKE(std::log2((double)a));
  if (name == "sin") return ALIKE(std::sin((double)a));
  if (name == "cos") return ALIKE(std::cos((double)a));
  if (name == "tanh") return ALIKE(std::tanh((double)a));
  if (name == "testp")
    return TYPED(bool, T, T, T,
                 std::array{std::isfinite(a), std::isinf(a), a == a, a != a, std::isnormal(a) || a == 0,
                            std::fpclassify(a) == FP_SUBNORMAL}[i.mode - 1]);
  return nullptr;
}

template <class T> T extract_bits(T a, u32 from, u32 length) {
  if (!length) return 0;
  const u128 field = (Twice<T>)a >> std::min<u32>(from, bits_in<Twice<T>> - 1);
  const int spare = 128 - std::min<u32>(length, bits_in<T>);
  return std::is_signed_v<T> ? (T)((i128)(field << spare) >> spare) : (T)(field << spare >> spare);
}

template <class T> T insert_bits(T field, T into, u32 from, u32 length) {
  if (from >= bits_in<T>) return into;
  const T mask = (((u128)1 << std::min(length, 64u)) - 1) << from;
  return (into & ~mask) | (field << from & mask);
}

template <class T> T reverse_bits(T a) {
  T reversed = 0;
  for (int bit = 0; bit < bits_in<T>; bit++) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

u32 permute_bytes(u64 bytes, u32 selectors) {
  u32 result = 0;
  for (int n = 0; n < 4; n++, selectors >>= 4) {
    const u8 byte = bytes >> 8 * (selectors & 7);
    result |= (u32)(selectors & 8 ? (u8)((i8)byte >> 7) : byte) << 8 * n;
  }
  return result;
}

u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

enum { CARRY_IN = 1, CARRY_OUT = 2, SUBTRACT = 4, MULTIPLY = 8, HIGH = 16 };
template <class T> void with_carry(Warp& w, const Instruction& i, u32 lanes) {
  EACH_LANE(lane, lanes) {
    Unsigned<T> a = w[i.operand[1]][lane], b = w[i.operand[2]][lane];
    if (i.mode & MULTIPLY) a = (Twice<T>)(T)a * (T)b >> (i.mode & HIGH ? bits_in<T> : 0), b = w[i.operand[3]][lane];
    const u128 more = (u128)b + (i.mode & CARRY_IN ? w[CARRY][lane] : 0), sum = i.mode & SUBTRACT ? a - more : a + more;
    w[i.operand[0]][lane] = (T)sum;
    if (i.mode & CARRY_OUT) w[CARRY][lane] = sum >> bits_in<T> & 1;
  }
}

template <class T> Run integer(const Opcode& op, Instruction& made) {
  using W = Twice<T>;
  using U = Unsigned<T>;
  const string& name = op.name;
  if (op.has("sat") || op.has("relu") || made.operands > 5) return nullptr;
  if (const bool carry_in = name == "addc" || name == "subc" || name == "madc"; carry_in || op.has("cc")) {
    made.mode = carry_in | op.has("cc") * CARRY_OUT | (name[0] == 's') * SUBTRACT | (name[0] == 'm') * MULTIPLY |
                op.has("hi") * HIGH;
    return with_carry<T>;
  }
  if (name == "add") return ALIKE(a + b);
  if (name == "sub") return ALIKE(a - b);
  if (name == "mul" || name == "mad") {  // for mul, c is zero
    if (op.has("wide")) return TYPED(u64, T, T, u64, (u64)((W)a * b) + c);
    return op.has("hi") ? ALIKE((T)((W)a * b >> bits_in<T>)+c) : ALIKE(a * b + c);
  }
  if (name == "div") return ALIKE(b == 0 ? (T)-1 : std::is_signed_v<T> && b == (T)-1 ? -a : a / b);
  if (name == "rem") return ALIKE(b == 0 ? (T)-1 : std::is_signed_v<T> && b == (T)-1 ? 0 : a % b);
  if (name == "abs") return ALIKE(a < 0 ? -a : a);
  if (name == "neg") return ALIKE(-a);
  if (name == "min") return ALIKE(a < b ? a : b);
  if (name == "max") return ALIKE(a > b ? a : b);
  if (name == "not") return ALIKE(~a);
  if (name == "cnot") return ALIKE(!a);
  if (name == "shl") return TYPED(T, T, u32, T, b < bits_in<T> ? (u64)a << b : 0);
  if (name == "shr") return TYPED(T, T, u32, T, b < bits_in<T> ? a >> b : a < 0 ? (T)-1 : (T)0);
  if (name == "popc") return TYPED(u32, U, U, U, std::popcount(a));
  if (name == "clz") return TYPED(u32, U, U, U, std::countl_zero(a));
  if (name == "brev") return TYPED(U, U, U, U, reverse_bits(a));
  if (name == "bfe") return TYPED(T, T, u8, u8, extract_bits(a, b, c));
  if (name == "bfi") return TYPED(U, U, U, u8, insert_bits(a, b, c, e & 255));
  if (name == "bfind" && op.has("shiftamt"))
    return TYPED(u32, T, T, T, (a < 0 ? ~a : a) ? std::countl_zero((U)(a < 0 ? ~a : a)) : -1);
  if (name == "bfind") return TYPED(u32, T, T, T, std::bit_width((U)(a < 0 ? ~a : a)) - 1);
  if (name == "prmt" && op.words.size() == 2) return TYPED(u32, u32, u32, u32, permute_bytes((u64)b << 32 | a, c));
  if (name == "lop3") return TYPED(u32, u32, u32, u32, look_up_bits(a, b, c, e));
  if (name == "shf") {
    made.mode = op.has("clamp");
    return op.has("l") ? TYPED(u32, u32, u32, u32, ((u64)b << 32 | a) << (i.mode ? std::min(c, 32u) : c & 31) >> 32)
                       : TYPED(u32, u32, u32, u32, ((u64)b << 32 | a) >> (i.mode ? std::min(c, 32u) : c & 31));
  }
  return nullptr;
}

// The low bits of `mode` say which of less, equal, greater and unordered hold. Then how to join operand c, as a table.
template <class T> Run compare(const Opcode& op, const string& result, Instruction& made) {
  constexpr int holds[] = {0, 2, 5, 1, 3, 4, 6, 1, 3, 4, 6, 10, 13, 9, 11, 12, 14, 7, 8},
                joins[] = {0b1100, 0b1000, 0b1110, 0b0110};
  made.mode = holds[op.which({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu", "ltu", "leu",
                              "gtu", "geu", "num", "nan"})] |
              joins[op.which({"and", "or", "xor"})] << 4;
  made.offset = op.name == "setp"  ? 1
                : result == "f32"  ? 0x3f800000
                : result == "f16"  ? 0x3c00
                : result == "bf16" ? 0x3f80
                                   : -1;
  return TYPED(u64, T, T, bool,
               i.mode >> (4 +
                          2 * (i.mode >> (a < b    ? 0
                                          : a == b ? 1
                                          : a > b  ? 2
                                                   : 3) &
                               1) +
                          c) &
                       1
                   ? i.offset
                   : 0);
}

template <class D, class S> auto converted(auto a, const Instruction& i) {
  if constexpr (is_real<S>) {
    const double x = i.mode ? std::nearbyint((double)flushed(a, i)) : (double)flushed(a, i);
    if constexpr (is_real<D>) {
      return x;
    } else {
      using Limits = std::numeric_limits<D>;
      if (x != x) return (D)(sizeof(S) == 8 || sizeof(D) == 8 ? 1ull << (bits_in<D> - 1) : 0);
      return x <= (double)Limits::min() ? Limits::min() : x >= (double)Limits::max() ? Limits::max() : (D)x;
    }
  } else if constexpr (is_real<D>) {
    return a;
  } else {
    return i.saturate ? (D)std::clamp<i128>(a, std::numeric_limits<D>::min(), std::numeric_limits<D>::max()) : (D)a;
  }
}

// mov between one register and a vector of narrower ones. `mode` is the bits of each.
void pack(Warp& w, const Instruction& i, u32 lanes) {
  EACH_LANE(lane, lanes) {
    u64 whole = 0;
    for (int part = i.operands - 1; part > 0; part--)
      whole = whole << i.mode | (w[i.operand[part]][lane] & ((1ull << i.mode) - 1));
    w[i.operand[0]][lane] = whole;
  }
}

void unpack(Warp& w, const Instruction& i, u32 lanes) {
  EACH_LANE(lane, lanes) {
    u64 whole = w[i.operand[i.operands - 1]][lane];
    for (int part = 0; part < i.operands - 1; part++, whole >>= i.mode)
      w[i.operand[part]][lane] = whole & ((1ull << i.mode) - 1);
  }
}

// Memory

template <class T> void load(Warp& w, const Instruction& i, u32 lanes) {
  u8* places[LANES];
  const bool same_for_all = i.space == PARAM && i.address < 0;
  w.locate(i, same_for_all ? 1 : lanes, i.operands * sizeof(T), places);
  for (int part = 0; part < i.operands; part++) {
    u64* d = w[i.operand[part]];
    if (same_for_all && lanes == ~0u) std::fill_n(d, LANES, ((T*)places[0])[part]);
    else
      EACH_LANE(lane, lanes) d[lane] = ((T*)places[same_for_all ? 0 : lane])[part];
  }
}

template <class T> void store(Warp& w, const Instruction& i, u32 lanes) {
  u8* places[LANES];
  w.locate(i, lanes, i.operands * sizeof(T), places);
  for (int part = 0; part < i.operands; part++) {
    const u64* a = w[i.operand[part]];
    EACH_LANE(lane, lanes) ((T*)places[lane])[part] = a[lane];
  }
}

#define COMBINATIONS {"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"}
template <class T> u64 combined(int how, u64 old_bits, u64 b_bits, u64 c_bits) {
  const auto old = get<T>(old_bits), b = get<T>(b_bits);
  switch (how) {
    case 1: return put<T>(old + b);
    case 2: return old < b ? old_bits : b_bits;
    case 3: return old > b ? old_bits : b_bits;
    case 4: return old_bits & b_bits;
    case 5: return old_bits | b_bits;
    case 6: return old_bits ^ b_bits;
    case 7: return b_bits;
    case 8: return old == b ? c_bits : old_bits;
    case 9: return old >= b ? 0 : old_bits + 1;
    default: return old == 0 || old > b ? b_bits : old_bits - 1;
  }
}

template <class T> void atomic(Warp& w, const Instruction& i, u32 lanes) {
  u8* places[LANES];
  w.locate(i, lanes, sizeof(T), places);
  EACH_LANE(lane, lanes) {
    u64 old = 0;
    memcpy(&old, places[lane], sizeof(T));
    const u64 now = combined<T>(i.mode, old, w[i.operand[1]][lane], w[i.operand[2]][lane]);
    memcpy(places[lane], &now, sizeof(T));
    w[i.operand[0]][lane] = old;
  }
}

// Across a warp. The last operand names the lanes that take part.

void shuffle(Warp& w, const Instruction& i, u32 lanes) {
  const int* operand = &i.operand[i.operands - 4];
  Register values;
  std::copy_n(w[operand[0]], LANES, values.data());
  EACH_LANE(own, lanes) {
    const int lane = own, b = w[operand[1]][lane] & 31, c = w[operand[2]][lane], segment = c >> 8 & 31;
    const int first = lane & segment, bound = first | (c & 31 & ~segment);
    const int from = std::array{lane - b, lane + b, lane ^ b, first | (b & ~segment)}[i.mode - 1];
    const bool valid = i.mode == 1 ? from >= bound : from <= bound;
    w[i.operand[0]][lane] = !valid ? values[lane] : lanes >> from & 1 ? values[from] : 0xcbcbcbcb;
    if (i.operands == 6) w[i.operand[1]][lane] = valid;
  }
}

void vote(Warp& w, const Instruction& i, u32 lanes) {
  u32 yes = 0;
  EACH_LANE(lane, lanes) yes |= (w[i.operand[1]][lane] & 1) << lane;
  EACH_LANE(lane, lanes) {
    const u32 asked = w[i.operand[2]][lane] & lanes, said = yes & asked;
    w[i.operand[0]][lane] = std::array<u32, 4>{said == asked, said != 0, said == asked || !said, said}[i.mode - 1];
  }
}

template <class T> void reduce_lanes(Warp& w, const Instruction& i, u32 lanes) {
  Register values;
  std::copy_n(w[i.operand[1]], LANES, values.data());
  EACH_LANE(lane, lanes) {
    u64 total = values[lane];
    EACH_LANE(other, w[i.operand[2]][lane] & lanes & ~(1u << lane))
      total = combined<T>(i.mode, total, values[other], 0);
    w[i.operand[0]][lane] = total;
  }
}

void nothing(Warp&, const Instruction&, u32) {}

Run meaning(const Opcode& op, int first_width, Instruction& made) {
  const string& name = op.name;
  std::vector<string> types;
  std::ranges::copy_if(op.words, std::back_inserter(types), type_size);
  const string type = types.empty() ? "" : types.back();
  const Space space = std::array{
      GENERIC, GLOBAL, GLOBAL, SHARED, LOCAL, PARAM}[op.which({"global", "const", "shared", "local", "param"})];
  if (made.space == GENERIC) made.space = space;

  if (name == "exit") return made.flow = EXIT, nothing;
  if (name == "trap")
    return
        [](Warp&, const Instruction&, u32) { throw Failure{cudaErrorLaunchFailure, "a trap or a failed assertion"}; };
  if (name == "membar" || name == "fence" || name == "nanosleep" || name == "prefetch" || name == "griddepcontrol")
    return nothing;
  if (name == "bar" && op.has("warp")) return made.flow = COLLECTIVE, nothing;
  if ((name == "bar" || name == "barrier") && op.has("sync") && made.operands == 1) return made.flow = BARRIER, nothing;
  if (name == "activemask")
    return [](Warp& w, const Instruction& i, u32 lanes) {
      EACH_LANE(lane, lanes) w[i.operand[0]][lane] = lanes;
    };
  if (name == "shfl" || name == "vote" || name == "redux") made.flow = COLLECTIVE;
  if (name == "shfl") return made.mode = op.which({"up", "down", "bfly", "idx"}), shuffle;
  if (name == "vote") return made.mode = op.which({"all", "any", "uni", "ballot"}), vote;
  if (name == "redux") return made.mode = op.which(COMBINATIONS), type == "s32" ? reduce_lanes<i32> : reduce_lanes<u32>;

  if (name == "mov" && made.operands > 2)
    return made.mode = 8 * type_size(type) / (made.operands - 1), first_width > 1 ? unpack : pack;
  if (name == "mov" || name == "cvta") {
    made.offset = name == "mov" ? 0 : op.has("to") ? -window(space) : window(space);
    return TYPED(u64, u64, u64, u64, a + i.offset);
  }
  if (name == "isspacep")
    return made.offset = window(space) >> 56, TYPED(bool, u64, u64, u64, (i64)(a >> 56) == i.offset);
  if (name == "selp") return TYPED(u64, u64, u64, bool, c ? a : b);
  if (name == "and") return TYPED(u64, u64, u64, u64, a & b);
  if (name == "or") return TYPED(u64, u64, u64, u64, a | b);
  if (name == "xor") return TYPED(u64, u64, u64, u64, a ^ b);
  if (name == "not" && type == "pred") return TYPED(bool, bool, bool, bool, !a);

  if (name == "ld" || name == "ldu" || name == "st")
    return for_type((type[0] == 's' ? "s" : "u") + std::to_string(8 * type_size(type)), [&]<class T>() -> Run {
      if constexpr (is_real<T>) return nullptr;
      else return name == "st" ? store<T> : load<T>;
    });
  if (name == "red") made.operand[1] = made.operand[0], made.operand[0] = SINK;
  if (first_width > 1) return nullptr;
  if (name == "red" || name == "atom") {
    made.mode = op.which(COMBINATIONS);
    if (type == "f32" && space != SHARED) made.arithmetic |= 0x8040;
    return for_type(type, []<class T>() -> Run { return atomic<T>; });
  }

  made.flush = op.has("ftz"), made.saturate = op.has("sat");
  if (made.flush) made.arithmetic |= 0x8040;
  made.arithmetic |= (op.which({"rm", "rp", "rz"}) | op.which({"rmi", "rpi", "rzi"})) << 13;
  if (name == "cvt") {
    made.mode = op.which({"rni", "rmi", "rpi", "rzi"});
    if (types[0] == "f16x2") return TYPED(u32, float, float, u32, put<f16>(a) << 16 | put<f16>(b));
    if (types[0] == "bf16x2") return TYPED(u32, float, float, u32, put<bf16>(a) << 16 | put<bf16>(b));
    if (types.size() != 2 || op.has("relu") || op.has("satfinite")) return nullptr;
    return for_type(types[0], [&]<class D>() {
      return for_type(type, []<class S>() { return TYPED(D, S, u8, u8, converted<D, S>(a, i)); });
    });
  }
  return for_type(type, [&]<class T>() -> Run {
    if (name == "setp" || name == "set") return compare<T>(op, types[0], made);
    if constexpr (is_real<T>) return real<T>(op, made);
    else if constexpr (sizeof(T) > 1) return integer<T>(op, made);
    return nullptr;
  });
}

}  // namespace

bool decode(const std::vector<string>& opcode, int first_operand_width, Instruction& made) {
  return (made.run = meaning(Opcode{opcode}, first_operand_width, made));
}
