#include "ptx/warp.h"

#include <climits>

void Warp::locate(const Instruction& i, Access access, u32 lanes, u32 bytes, u8** places) {
  const Kernel& kernel = *launch->kernel;
  const u64* bases = (*this)[i.address];
  EACH_LANE(lane, lanes) {
    const u64 address = bases[lane] + i.offset, top_byte = address >> SPACE_SHIFT;
    require(!(address & (bytes - 1)), cudaErrorMisalignedAddress, "a misaligned access");
    const Space space = i.space != GENERIC ? i.space : top_byte <= PARAM ? Space(top_byte) : GLOBAL;
    const auto within = [&](const u8* start, u64 size) {
      require((u64)(u32)address + bytes <= size, cudaErrorIllegalAddress,
              "an access past shared, local or parameter memory");
      return const_cast<u8*>(start) + (u32)address;
    };
    if (space == SHARED) {
      places[lane] = within(shared, kernel.shared_bytes + launch->dynamic_shared);
      races->note(access, {number, lane, phase}, address, bytes);
    } else if (space == LOCAL) {
      places[lane] = within(local + lane * kernel.local_bytes, kernel.local_bytes);
    } else if (space == PARAM) {
      places[lane] = within(launch->parameters.data(), kernel.parameter_bytes);
    } else {
      if (!recent.holds(address, bytes)) recent = reachable(address, bytes, kernel.device);
      places[lane] = recent.at(address);
      softgpu_counters.bytes_moved += bytes;
    }
  }
}

// The earliest path always goes first, which is how lanes come together again after a branch.
void Warp::advance() {
  const Instruction* code = launch->kernel->code.data();
  for (;;) {
    int next_other;
    Path path = take_earliest_path(next_other);
    if (!path.lanes) return;
    try {
      for (bool whole = true; whole && path.next < next_other; path.next++) whole = step(code[path.next], path);
    } catch (Failure& failure) {
      failure.why += ", at line " + std::to_string(code[path.next].line) + " of the PTX of " + launch->kernel->name;
      throw;
    }
    if (path.lanes) paths.push_back(path);
  }
}

// Joins the paths that are at the earliest place that can go on. `next_other` is where the next one to join is.
Warp::Path Warp::take_earliest_path(int& next_other) {
  Path earliest{INT_MAX, 0};
  for (const Path& path : paths)
    if (path.state == Path::READY) earliest.next = std::min(earliest.next, path.next);
  next_other = INT_MAX;
  std::erase_if(paths, [&](const Path& path) {
    if (path.state == Path::AT_BARRIER) return false;
    if (path.next > earliest.next) next_other = std::min(next_other, path.next);
    if (path.next == earliest.next) earliest.lanes |= path.lanes;
    return path.next == earliest.next;
  });
  return earliest;
}

u32 Warp::guarded(const Instruction& i, u32 lanes) const {
  if (i.guard == ONE) return lanes;
  const u64* guard = (*this)[i.guard];
  u32 set = 0;
  for (int lane = 0; lane < LANES; lane++) set |= (u32)(guard[lane] & 1) << lane;
  return lanes & (i.guard_negated ? ~set : set);
}

// Runs one instruction. Returns false if lanes have left the path.
inline bool Warp::step(const Instruction& i, Path& path) {
  softgpu_counters.warp_instructions++;
  softgpu_counters.float64_instructions += i.float64;
  const u32 lanes = guarded(i, path.lanes);
  if (!lanes) return true;
  const bool lanes_are_missing =
      i.flow == COLLECTIVE && ((*this)[i.operand[i.operands - 1]][std::countr_zero(lanes)] & alive & ~lanes);
  if (i.flow == NEXT || (i.flow == COLLECTIVE && !lanes_are_missing)) {
    if (i.rounding != FE_TONEAREST) std::fesetround(i.rounding);
    i.run(*this, i, lanes);
    phase += i.flow == COLLECTIVE;
    if (i.rounding != FE_TONEAREST) std::fesetround(FE_TONEAREST);
    return true;
  }

  path.lanes &= ~lanes;
  if (i.flow == COLLECTIVE) {
    paths.push_back({path.next, lanes, Path::AWAITING_LANES});
  } else if (i.flow == BARRIER) {
    paths.push_back({path.next + 1, lanes, Path::AT_BARRIER});
  } else if (i.flow == BRANCH) {
    paths.push_back({i.targets[0], lanes});
  } else if (i.flow == BRANCH_BY_TABLE) {
    EACH_LANE(lane, lanes) paths.push_back({i.targets.at((u32)(*this)[i.operand[0]][lane]), 1u << lane});
  } else {  // The lanes exit, and nobody need wait for them any longer.
    alive &= ~lanes;
    for (Path& other : paths)
      if (other.state == Path::AWAITING_LANES) other.state = Path::READY;
  }
  return false;
}
