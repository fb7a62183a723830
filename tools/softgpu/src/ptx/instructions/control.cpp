// Barriers, traps, and what the lanes of a warp do together. Branches are in translate.cpp, which knows the labels.

#include "ptx/instructions/instructions.h"

namespace {

void nothing(Warp&, const Instruction&, u32) {}

void trap(Warp&, const Instruction&, u32) { throw Failure{cudaErrorLaunchFailure, "a trap or a failed assertion"}; }

void active_mask(Warp& w, const Instruction& i, u32 lanes) {
  EACH_LANE(lane, lanes) w[i.operand[0]][lane] = lanes;
}

// A result may overwrite the register that other lanes have yet to read.
Register copy_of(Warp& w, int operand) {
  Register values;
  std::copy_n(w[operand], LANES, values.data());
  return values;
}

enum Shuffle { UP, DOWN, BUTTERFLY, BY_INDEX };

// shfl d|valid, value, b, bounds, members. The second result may be left out.
void shuffle(Warp& w, const Instruction& i, u32 lanes) {
  const int* source = &i.operand[i.operands - 4];
  const Register values = copy_of(w, source[0]);
  EACH_LANE(own, lanes) {
    const int lane = own, b = w[source[1]][lane] & 31, bounds = w[source[2]][lane], segment = bounds >> 8 & 31;
    const int first = lane & segment, limit = first | (bounds & 31 & ~segment);
    const int from = std::array{lane - b, lane + b, lane ^ b, first | (b & ~segment)}[i.mode];
    const bool valid = i.mode == UP ? from >= limit : from <= limit;
    const bool absent = valid && !(lanes >> from & 1);
    w[i.operand[0]][lane] = absent ? GARBAGE * 0x01010101u : values[valid ? from : lane];
    if (i.operands == 6) w[i.operand[1]][lane] = valid;
  }
}

enum Vote { ALL, ANY, UNIFORM, BALLOT };

void vote(Warp& w, const Instruction& i, u32 lanes) {
  u32 in_favour = 0;
  EACH_LANE(lane, lanes) in_favour |= (w[i.operand[1]][lane] & 1) << lane;
  EACH_LANE(lane, lanes) {
    const u32 asked = w[i.operand[2]][lane] & lanes, yes = in_favour & asked;
    w[i.operand[0]][lane] = std::array<u32, 4>{yes == asked, yes != 0, yes == asked || !yes, yes}[i.mode];
  }
}

template <class T> void reduce(Warp& w, const Instruction& i, u32 lanes) {
  const Register values = copy_of(w, i.operand[1]);
  EACH_LANE(lane, lanes) {
    const u32 others = w[i.operand[2]][lane] & lanes & ~(1u << lane);
    u64 total = values[lane];
    EACH_LANE(other, others) total = combined<T>(i, total, values[other]);
    w[i.operand[0]][lane] = total;
  }
}

}  // namespace

Run decode_control(const Opcode& op, Instruction& made) {
  const auto as = [&](Flow flow, Run run, int mode = 0) {
    made.flow = flow;
    made.mode = mode;
    return run;
  };
  if (op.name == "exit") return as(EXIT, nothing);
  if (op.name == "trap") return trap;
  if (op.is_one_of({"membar", "fence", "nanosleep", "prefetch", "griddepcontrol"})) return nothing;
  if (op.name == "bar" && op.has("warp")) return as(COLLECTIVE, nothing);
  if (op.is_one_of({"bar", "barrier"}) && op.has("sync") && made.operands == 1) return as(BARRIER, nothing);
  if (op.name == "activemask") return active_mask;
  if (op.name == "shfl")
    return as(COLLECTIVE, shuffle, op.choose<Shuffle>({{"up", UP}, {"down", DOWN}, {"bfly", BUTTERFLY}}, BY_INDEX));
  if (op.name == "vote")
    return as(COLLECTIVE, vote, op.choose<Vote>({{"all", ALL}, {"any", ANY}, {"uni", UNIFORM}}, BALLOT));
  if (op.name == "redux") return as(COLLECTIVE, op.type == "s32" ? reduce<i32> : reduce<u32>, combination_of(op));
  return nullptr;
}
