// Integer arithmetic and bit fields.

#include "ptx/instructions/instructions.h"

namespace {

template <class T> using Unsigned = std::make_unsigned_t<T>;
// An integer that can hold the product of two T.
template <class T>
using Twice = std::conditional_t<std::is_signed_v<T>, std::conditional_t<sizeof(T) == 8, i128, i64>,
                                 std::conditional_t<sizeof(T) == 8, u128, u64>>;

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

// Each four bits of `selectors` pick one of the eight bytes, or its sign.
u32 permute_bytes(u64 bytes, u32 selectors) {
  u32 result = 0;
  for (int n = 0; n < 4; n++, selectors >>= 4) {
    const u8 byte = bytes >> 8 * (selectors & 7);
    result |= (u32)(selectors & 8 ? (u8)((i8)byte >> 7) : byte) << 8 * n;
  }
  return result;
}

// Any function of three bits, given by its truth table.
u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

enum CarryMode { CARRY_IN = 1, CARRY_OUT = 2, SUBTRACT = 4, MULTIPLY = 8, HIGH_HALF = 16 };

// One word of a longer addition, subtraction or multiply-add.
template <class T> void with_carry(Warp& w, const Instruction& i, u32 lanes) {
  EACH_LANE(lane, lanes) {
    Unsigned<T> a = w[i.operand[1]][lane], b = w[i.operand[2]][lane];
    if (i.mode & MULTIPLY) {
      a = (Twice<T>)(T)a * (T)b >> (i.mode & HIGH_HALF ? bits_in<T> : 0);
      b = w[i.operand[3]][lane];
    }
    const u128 more = (u128)b + (i.mode & CARRY_IN ? w[CARRY][lane] : 0);
    const u128 sum = i.mode & SUBTRACT ? a - more : a + more;
    w[i.operand[0]][lane] = (T)sum;
    if (i.mode & CARRY_OUT) w[CARRY][lane] = sum >> bits_in<T> & 1;
  }
}

template <class T> Run arithmetic(const Opcode& op, Instruction& made) {
  using Wide = Twice<T>;
  using U = Unsigned<T>;
  const std::string& name = op.name;
  if (op.has("sat") || op.has("relu") || made.operands > 5) return nullptr;
  const bool carry_in = op.is_one_of({"addc", "subc", "madc"});
  if (carry_in || op.has("cc")) {
    made.mode = (carry_in ? CARRY_IN : 0) | (op.has("cc") ? CARRY_OUT : 0) | (op.has("hi") ? HIGH_HALF : 0);
    made.mode |= (name.starts_with("sub") ? SUBTRACT : 0) | (name.starts_with("mad") ? MULTIPLY : 0);
    return with_carry<T>;
  }
  if (name == "add") return ALIKE(a + b);
  if (name == "sub") return ALIKE(a - b);
  if (name == "mul" || name == "mad") {  // For mul, c is zero.
    if (op.has("wide")) return TYPED(u64, T, T, u64, (u64)((Wide)a * b) + c);
    return op.has("hi") ? ALIKE((T)((Wide)a * b >> bits_in<T>)+c) : ALIKE(a * b + c);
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
  if (name == "shf") {  // This shifts b and a as one number, and keeps half of it.
    made.mode = op.has("clamp");
    return op.has("l") ? TYPED(u32, u32, u32, u32, ((u64)b << 32 | a) << (i.mode ? std::min(c, 32u) : c & 31) >> 32)
                       : TYPED(u32, u32, u32, u32, ((u64)b << 32 | a) >> (i.mode ? std::min(c, 32u) : c & 31));
  }
  return nullptr;
}

}  // namespace

Run decode_integer(const Opcode& op, Instruction& made) {
  return for_integer(op.type, [&]<class T>() -> Run {
    if constexpr (sizeof(T) > 1) return arithmetic<T>(op, made);
    return nullptr;
  });
}
