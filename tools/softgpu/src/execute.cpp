// Runs a grid: one block at a time, and in it one warp at a time as far as the next barrier.

#include <immintrin.h>

#include <climits>

#include "ptx.h"

// Where each lane's access lands. Faults as a GPU does, on an address that is misaligned or outside its space.
void Warp::locate(const Instruction& i, u32 lanes, u32 bytes, u8** places) {
  const Kernel& kernel = *launch->kernel;
  const u64* bases = (*this)[i.address];
  EACH_LANE(lane, lanes) {
    u64 address = bases[lane] + i.offset;
    if (address & (bytes - 1)) throw Failure{cudaErrorMisalignedAddress, "a misaligned access"};
    const Space space = i.space != GENERIC ? i.space : address >> 56 <= PARAM ? Space(address >> 56) : GLOBAL;
    if (space <= GLOBAL) {
      if (!recent.holds(address, bytes)) recent = reachable(address, bytes, kernel.device);
      places[lane] = recent.at(address), softgpu_counters.bytes_moved += bytes;
      continue;
    }
    address = (u32)address;
    const u64 size = space == SHARED  ? kernel.shared_bytes + launch->dynamic_shared
                     : space == LOCAL ? kernel.local_bytes
                                      : kernel.parameter_bytes;
    if (address + bytes > size)
      throw Failure{cudaErrorIllegalAddress, "an access past shared, local or parameter memory"};
    places[lane] = address + (space == SHARED  ? shared
                              : space == LOCAL ? local + lane * size
                                               : (u8*)launch->parameters.data());
  }
}

// Of the paths that can go on, always the earliest: that is how lanes come together again after a branch.
void Warp::advance() {
  const Instruction* code = launch->kernel->code.data();
  for (;;) {
    Path now{INT_MAX, 0};
    for (const Path& path : paths)
      if (path.state == Path::READY) now.next = std::min(now.next, path.next);
    if (now.next == INT_MAX) return;
    int limit = INT_MAX;
    std::erase_if(paths, [&](const Path& path) {
      if (path.state == Path::AT_BARRIER) return false;
      if (path.next > now.next) limit = std::min(limit, path.next);
      if (path.next == now.next) now.lanes |= path.lanes;
      return path.next == now.next;
    });
    auto divert = [&](u32 lanes, int next, auto state) {
      paths.push_back({next, lanes, state}), now.lanes &= ~lanes, limit = 0;
    };

    try {
      while (now.next < limit) {
        const Instruction& i = code[now.next];
        u32 on = now.lanes;
        if (i.guard != ONE) {
          u32 set = 0;
          const u64* guard = (*this)[i.guard];
          for (int lane = 0; lane < LANES; lane++) set |= (u32)(guard[lane] & 1) << lane;
          on &= i.guard_negated ? ~set : set;
        }
        softgpu_counters.warp_instructions++, softgpu_counters.float64_instructions += i.float64;
        if (!on) {
        } else if (i.flow == COLLECTIVE && (*this)[i.operand[i.operands - 1]][std::countr_zero(on)] & alive & ~on) {
          divert(on, now.next, Path::AWAITING_LANES);
        } else if (i.flow == NEXT || i.flow == COLLECTIVE) {
          if (i.arithmetic != PLAIN_ARITHMETIC) _mm_setcsr(i.arithmetic);
          i.run(*this, i, on);
          if (i.arithmetic != PLAIN_ARITHMETIC) _mm_setcsr(PLAIN_ARITHMETIC);
        } else if (i.flow == BRANCH) {
          divert(on, i.targets[0], Path::READY);
        } else if (i.flow == TABLE) {
          EACH_LANE(lane, on) divert(1u << lane, i.targets.at((u32)(*this)[i.operand[0]][lane]), Path::READY);
        } else if (i.flow == BARRIER) {
          divert(on, now.next + 1, Path::AT_BARRIER);
        } else {
          alive &= ~on, now.lanes &= ~on, limit = 0;
          for (Path& path : paths)
            if (path.state == Path::AWAITING_LANES) path.state = Path::READY;
        }
        now.next++;
      }
    } catch (Failure& failure) {
      failure.why += ", at line " + std::to_string(code[now.next].line) + " of the PTX of " + launch->kernel->name;
      throw;
    }
    if (now.lanes) paths.push_back(now);
  }
}

namespace {

void run_block(std::vector<Warp>& warps) {
  for (bool unfinished = true; unfinished;) {
    unfinished = false;
    for (Warp& warp : warps) {
      warp.advance();
      for (Warp::Path& path : warp.paths) {
        if (path.state != Warp::Path::AT_BARRIER)
          throw Failure{cudaErrorLaunchFailure,
                        "lanes wait for others that never come, in " + warp.launch->kernel->name};
        path.state = Warp::Path::READY, unfinished = true;
      }
    }
  }
}

struct HostArithmetic {
  const u32 saved = _mm_getcsr();
  HostArithmetic() { _mm_setcsr(PLAIN_ARITHMETIC); }
  ~HostArithmetic() { _mm_setcsr(saved); }
};

}  // namespace

void execute(const Launch& launch) {
  const HostArithmetic restored_at_the_end;
  const Kernel& kernel = *launch.kernel;
  const auto &grid = launch.grid, &block = launch.block;
  const u32 threads = block[0] * block[1] * block[2];
  std::vector<Warp> warps((threads + LANES - 1) / LANES);
  std::vector<u8> shared(kernel.shared_bytes + launch.dynamic_shared),
      local(warps.size() * LANES * kernel.local_bytes, 0xcb);
  static auto& registers = *new std::vector<Register>;
  const bool apart = std::ranges::any_of(kernel.code, [](const Instruction& i) { return i.flow == BARRIER; });
  const u64 stride = apart ? kernel.registers : 0;  // warps that run one after another can use the same registers
  registers.resize(std::max(registers.size(), (warps.size() - 1) * stride + kernel.registers));

  // A GPU promises no order of blocks, so these go from the last to the first.
  for (u64 number = (u64)grid[0] * grid[1] * grid[2]; number--;) {
    const u64 position[] = {number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]};
    std::ranges::fill(shared, 0xcb);
    for (u32 w = 0; w < warps.size(); w++) {
      Warp& warp = warps[w];
      warp.launch = &launch, warp.shared = shared.data(), warp.local = local.data() + w * LANES * kernel.local_bytes;
      warp.registers = &registers[w * stride], warp.constants = const_cast<Register*>(kernel.constants.data());
      warp.alive = ~0u >> (LANES - std::min<u32>(LANES, threads - w * LANES));
      warp.paths = {{0, warp.alive}};
      Register* special = warp.registers;
      for (int axis = 0; axis < 3; axis++) {
        special[NTID + axis].fill(block[axis]), special[NCTAID + axis].fill(grid[axis]);
        special[CTAID + axis].fill(position[axis]);
      }
      for (u32 lane = 0, bit = 1; lane < LANES; lane++, bit <<= 1) {
        const u32 thread = w * LANES + lane, rest = threads == block[0] ? 0 : thread / block[0];
        special[TID][lane] = thread - rest * block[0];
        special[TID + 1][lane] = rest ? rest % block[1] : 0, special[TID + 2][lane] = rest ? rest / block[1] : 0;
        special[LANE][lane] = lane, special[WARP][lane] = w, special[LANE_EQ][lane] = bit;
        special[LANE_LT][lane] = bit - 1, special[LANE_LE][lane] = 2 * bit - 1;
        special[LANE_GE][lane] = ~(bit - 1), special[LANE_GT][lane] = ~(2 * bit - 1);
      }
      if (!apart) warp.advance();
    }
    run_block(warps);
  }
}
