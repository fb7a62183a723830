// Instructions that move or combine bits, whatever their type.

#include "ptx/instructions/instructions.h"

namespace {

// These two move between one register and a vector of narrower ones, each of which has `mode` bits.
void pack(Warp& w, const Instruction& i, u32 lanes) {
  const u64 mask = (1ull << i.mode) - 1;
  EACH_LANE(lane, lanes) {
    u64 whole = 0;
    for (int part = i.operands - 1; part > 0; part--) whole = whole << i.mode | (w[i.operand[part]][lane] & mask);
    w[i.operand[0]][lane] = whole;
  }
}

void unpack(Warp& w, const Instruction& i, u32 lanes) {
  const u64 mask = (1ull << i.mode) - 1;
  EACH_LANE(lane, lanes) {
    u64 whole = w[i.operand[i.operands - 1]][lane];
    for (int part = 0; part < i.operands - 1; part++, whole >>= i.mode) w[i.operand[part]][lane] = whole & mask;
  }
}

}  // namespace

Run decode_move(const Opcode& op, int results, Instruction& made) {
  using T = u64;
  if (op.name == "mov" && made.operands > 2) {
    made.mode = 8 * type_size(op.type) / (made.operands - 1);
    return results > 1 ? unpack : pack;
  }
  if (op.name == "mov") return ALIKE(a);
  if (op.is_one_of({"cvta", "isspacep"})) made.constant = window(space_of(op));
  if (op.name == "cvta") return op.has("to") ? ALIKE(a - i.constant) : ALIKE(a + i.constant);
  if (op.name == "isspacep") return TYPED(bool, T, T, T, a >> SPACE_SHIFT == i.constant >> SPACE_SHIFT);
  if (op.name == "selp") return TYPED(T, T, T, bool, c ? a : b);
  if (op.name == "and") return ALIKE(a & b);
  if (op.name == "or") return ALIKE(a | b);
  if (op.name == "xor") return ALIKE(a ^ b);
  if (op.name == "not" && op.type == "pred") return TYPED(bool, bool, bool, bool, !a);
  return nullptr;
}
