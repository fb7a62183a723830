// The 32 threads that run an instruction together.
#pragma once

#include "ptx/kernel.h"
#include "ptx/races.h"

// A loop over the lanes whose bits are set.
#define EACH_LANE(lane, lanes) \
  for (u32 rest_ = lanes, lane; rest_ && (lane = std::countr_zero(rest_), 1); rest_ &= rest_ - 1)

struct Warp {
  // Lanes that are at one place in the code.
  struct Path {
    int next;
    u32 lanes;
    enum State { READY, AT_BARRIER, AWAITING_LANES } state = READY;
  };

  const Launch* launch;
  RaceDetector* races;
  u32 number, alive;
  u32 phase = 0;  // This counts the times that its lanes have met.
  Register *registers, *constants;
  u8 *shared, *local;
  std::vector<Path> paths;
  Allocation recent;  // Most global accesses are to the same allocation as the one before.

  // An operand's value in each lane.
  u64* operator[](int operand) const { return (operand < 0 ? constants[~operand] : registers[operand]).data(); }

  // Fills `places` with where each lane's access lands. Faults on an address that is misaligned or outside its space.
  void locate(const Instruction&, Access, u32 lanes, u32 bytes, u8** places);

  // Runs until every lane has exited or is waiting.
  void advance();

 private:
  Path take_earliest_path(int& next_other);
  u32 guarded(const Instruction&, u32 lanes) const;
  bool step(const Instruction&, Path&);
};
