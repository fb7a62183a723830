// Loads, stores and atomics. The operands of a load or a store are the parts of its vector.

#include "ptx/instructions/instructions.h"

namespace {

template <class T> void load(Warp& w, const Instruction& i, u32 lanes) {
  u8* places[LANES];
  const bool same_for_all = i.space == PARAM && i.address < 0;
  const Access access = i.is_synchronized ? SYNCHRONIZED_READ : READ;
  w.locate(i, access, same_for_all ? 1 : lanes, i.operands * sizeof(T), places);
  for (int part = 0; part < i.operands; part++) {
    u64* values = w[i.operand[part]];
    if (same_for_all && lanes == ALL_LANES) {
      std::fill_n(values, LANES, ((T*)places[0])[part]);
    } else {
      EACH_LANE(lane, lanes) values[lane] = ((T*)places[same_for_all ? 0 : lane])[part];
    }
  }
}

template <class T> void store(Warp& w, const Instruction& i, u32 lanes) {
  u8* places[LANES];
  w.locate(i, i.is_synchronized ? SYNCHRONIZED_WRITE : WRITE, lanes, i.operands * sizeof(T), places);
  for (int part = 0; part < i.operands; part++) {
    const u64* values = w[i.operand[part]];
    EACH_LANE(lane, lanes) ((T*)places[lane])[part] = values[lane];
  }
}

template <class T> void atomic(Warp& w, const Instruction& i, u32 lanes) {
  u8* places[LANES];
  w.locate(i, SYNCHRONIZED_WRITE, lanes, sizeof(T), places);
  EACH_LANE(lane, lanes) {
    u64 old = 0;
    memcpy(&old, places[lane], sizeof(T));
    const u64 now = combined<T>(i, old, w[i.operand[1]][lane], w[i.operand[2]][lane]);
    memcpy(places[lane], &now, sizeof(T));
    w[i.operand[0]][lane] = old;
  }
}

}  // namespace

Run decode_memory(const Opcode& op, int results, Instruction& made) {
  if (made.space == GENERIC) made.space = space_of(op);
  if (op.is_one_of({"ld", "ldu", "st"})) {
    made.is_synchronized = op.has("volatile") || op.has("relaxed") || op.has("acquire") || op.has("release");
    // Only the size matters, and whether a load extends the sign.
    const std::string integer = (op.type[0] == 's' ? "s" : "u") + std::to_string(8 * type_size(op.type));
    return for_integer(integer, [&]<class T>() -> Run { return op.name == "st" ? store<T> : load<T>; });
  }
  if (!op.is_one_of({"atom", "red"}) || results > 1) return nullptr;
  if (op.name == "red") {  // This is an atomic with no result.
    made.operand[1] = made.operand[0];
    made.operand[0] = SINK;
  }
  made.mode = combination_of(op);
  made.flush = made.space != SHARED;  // A GPU's float32 atomics always flush subnormals in global memory.
  return for_number(op.type, []<class T>() -> Run { return atomic<T>; });
}
