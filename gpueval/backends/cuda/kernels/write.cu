// Stores each present row's results, in the arrays that `args` points to.
//
// With `append`, rows go after those that `cursor` has counted, in no promised order. Rows past `room` are counted
// and not stored, which is how the host learns of an overflow. Otherwise each row goes to its own position.

struct Place {
  i64 row;
};

// The first of `wanted` places for this thread's rows: one atomic for the block.
INLINE i64 claim(u64* cursor, u32 wanted) {
  __shared__ u64 first;
  const Scanned scanned = scan_block(threadIdx.x % LANES == 0 ? wanted : 0);
  if (threadIdx.x == 0) first = atomicAdd(cursor, (u64)scanned.total);
  __syncthreads();
  return first + scanned.through - wanted;
}

struct Call {
  Args args;
  u64 *faults, *cursor;
  i64 room, append;
};

KERNEL write_rows(const Call call) {
  const auto& [args, faults, cursor, room, append] = call;
  Fault fault;
  constexpr i64 TILE_ROWS = ROWS_AT_ONCE * UNROLL;
  for (i64 start = blockIdx.x * TILE_ROWS; start < args.rows; start += gridDim.x * TILE_ROWS) {
    const i64 first = start + threadIdx.x / LANES;
    const Tile tile(args, first, ROWS_AT_ONCE, 0);
    u32 wanted = 0;
#pragma unroll
    for (int i = 0; i < UNROLL; i++) wanted += tile.here[i];
    i64 next = append ? claim(cursor, wanted) : 0;
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
      if (!tile.here[i]) continue;
      Place place = {append ? next++ : first + i * ROWS_AT_ONCE};
      if (place.row < room) run(args, tile.rows[i], fault, place);
    }
  }
  fault.report(faults);
}
