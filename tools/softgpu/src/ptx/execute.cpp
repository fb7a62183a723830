// Runs a grid: one block at a time, and in it one warp at a time as far as the next barrier.

#include "ptx/warp.h"

namespace {

// The program that loaded this library may round in another direction, or flush subnormals.
struct DefaultArithmetic {
  std::fenv_t saved;
  DefaultArithmetic() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&saved); }
};

Extent position_in(const Extent& extent, u64 number) {
  if (number < extent[0]) return {(u32)number, 0, 0};
  return {u32(number % extent[0]), u32(number / extent[0] % extent[1]), u32(number / extent[0] / extent[1])};
}

void start_warp(Warp& warp, u32 threads, const Extent& block_position) {
  const Launch& launch = *warp.launch;
  warp.alive = ALL_LANES >> (LANES - std::min<u32>(LANES, threads - warp.number * LANES));
  warp.paths = {{0, warp.alive}};
  Register* special = warp.registers;
  for (int axis = 0; axis < 3; axis++) {
    special[NTID + axis].fill(launch.block[axis]);
    special[NCTAID + axis].fill(launch.grid[axis]);
    special[CTAID + axis].fill(block_position[axis]);
  }
  special[WARP].fill(warp.number);
  for (u32 lane = 0, bit = 1; lane < LANES; lane++, bit <<= 1) {
    const Extent position = position_in(launch.block, warp.number * LANES + lane);
    for (int axis = 0; axis < 3; axis++) special[TID + axis][lane] = position[axis];
    special[LANE][lane] = lane;
    special[LANE_EQ][lane] = bit;
    special[LANE_LT][lane] = bit - 1;
    special[LANE_LE][lane] = 2 * bit - 1;
    special[LANE_GE][lane] = ~(bit - 1);
    special[LANE_GT][lane] = ~(2 * bit - 1);
  }
}

// Lets the warps through the barrier at which they wait. Returns false if they have all exited instead.
bool pass_barrier(std::vector<Warp>& warps) {
  const Kernel& kernel = *warps[0].launch->kernel;
  int after_barrier = 0;
  for (Warp& warp : warps)
    for (Warp::Path& path : warp.paths) {
      if (path.state != Warp::Path::AT_BARRIER || (after_barrier && path.next != after_barrier))
        throw Failure{cudaErrorLaunchFailure, "threads wait for others that never come, in " + kernel.name};
      after_barrier = path.next;
      path.state = Warp::Path::READY;
    }
  warps[0].races->pass_barrier();
  return after_barrier != 0;
}

}  // namespace

void execute(const Launch& launch) {
  static auto& registers = *new std::vector<Register>;
  static auto& races = *new RaceDetector;
  const DefaultArithmetic restored_at_the_end;
  const Kernel& kernel = *launch.kernel;
  const u32 threads = launch.block[0] * launch.block[1] * launch.block[2];
  std::vector<Warp> warps((threads + LANES - 1) / LANES);
  std::vector<u8> shared(kernel.shared_bytes + launch.dynamic_shared);
  std::vector<u8> local(warps.size() * LANES * kernel.local_bytes, GARBAGE);

  // With no barrier, each warp runs to its end before the next starts. So all can use the same registers.
  const bool has_barrier = std::ranges::any_of(kernel.code, [](const Instruction& i) { return i.flow == BARRIER; });
  const u64 stride = has_barrier ? kernel.registers : 0;
  registers.resize(std::max(registers.size(), (warps.size() - 1) * stride + kernel.registers));
  for (u32 number = 0; number < warps.size(); number++) {
    Warp& warp = warps[number];
    warp.launch = &launch;
    warp.races = &races;
    warp.number = number;
    warp.registers = &registers[number * stride];
    warp.constants = const_cast<Register*>(kernel.constants.data());
    warp.shared = shared.data();
    warp.local = local.data() + number * LANES * kernel.local_bytes;
  }

  // A GPU promises no order of blocks, so these go from the last to the first.
  for (u64 block = (u64)launch.grid[0] * launch.grid[1] * launch.grid[2]; block--;) {
    std::ranges::fill(shared, GARBAGE);
    races.start_block(shared.size());
    for (Warp& warp : warps) {
      start_warp(warp, threads, position_in(launch.grid, block));
      warp.advance();
    }
    while (pass_barrier(warps))
      for (Warp& warp : warps) warp.advance();
  }
}
