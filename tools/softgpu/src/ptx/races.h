// Finds races on shared memory.
//
// Two threads race if they use one byte with no barrier between them, and one of them writes it, unless both accesses
// are atomic. So the order in which the threads ran does not matter. For the lanes of one warp, __syncwarp is a barrier
// too; and so is a shuffle or a vote, which CuPy's own scans rely on.
#pragma once

#include "common.h"

enum Access { READ, WRITE, SYNCHRONIZED_READ, SYNCHRONIZED_WRITE, ACCESSES };

class RaceDetector {
 public:
  struct Thread {
    u32 warp, lane;
    u32 warp_phase;  // This counts the warp's own barriers.
  };

  void start_block(u32 shared_bytes) {
    if (history.size() < shared_bytes) history.resize(shared_bytes);
    pass_barrier();
  }

  void pass_barrier() { phase++; }

  // Throws if this access races with an earlier one.
  void note(Access access, Thread thread, u32 address, u32 bytes) {
    for (u32 byte = address; byte < address + bytes; byte++) {
      Users* users = history[byte].users;
      for (int earlier = 0; earlier < ACCESSES; earlier++)
        if (CONFLICTS[access][earlier] && users[earlier].has_other_than(thread, phase))
          throw Failure{cudaErrorLaunchFailure, "a race on byte " + std::to_string(byte) + " of shared memory"};
      users[access].add(thread, phase);
    }
  }

 private:
  static constexpr bool CONFLICTS[ACCESSES][ACCESSES] = {
      {false, true, false, true},
      {true, true, true, true},
      {false, true, false, false},
      {true, true, false, false},
  };

  // The threads that have used a byte in one way since the block's last barrier.
  struct Users {
    static constexpr u32 SEVERAL_WARPS = ~0u;
    u32 phase = 0, warp, warp_phase, lanes;

    bool has_other_than(Thread thread, u32 now) const {
      if (phase != now) return false;
      return warp != thread.warp || (warp_phase == thread.warp_phase && (lanes & ~(1u << thread.lane)));
    }

    void add(Thread thread, u32 now) {
      if (phase == now && warp != thread.warp) warp = SEVERAL_WARPS;
      else if (phase == now && warp_phase == thread.warp_phase) lanes |= 1u << thread.lane;
      else *this = {now, thread.warp, thread.warp_phase, 1u << thread.lane};
    }
  };

  struct Byte {
    Users users[ACCESSES];
  };

  std::vector<Byte> history;
  u32 phase = 0;  // This counts barriers and blocks, so that the history never has to be cleared.
};
