// Adds each row's (cell, weight) pairs to `mass`. Generated: PAIRS, and Mass: u32 or double.

// Two things keep atomics apart when most rows fall in few cells. A thread holds back a run of one cell; and a
// histogram that is small enough is kept in `copies` interleaved copies. With no copies, cells go to global memory.
struct Tally {
  Mass* histogram;
  double* mass;
  i64 size;
  int copies;
  i64 run_cell[PAIRS];
  Mass run_mass[PAIRS];

  INLINE void flush(int pair) {
    const i64 cell = run_cell[pair];
    if (run_mass[pair] == 0 || (u64)cell >= (u64)size) return;
    if (copies)
      atomicAdd(histogram + (int)cell * copies + (threadIdx.x & (copies - 1)), run_mass[pair]);
    else
      atomicAdd(mass + cell, (double)run_mass[pair]);
  }
  INLINE void add(int pair, i64 cell, Mass weight) {
    if (cell != run_cell[pair]) {
      flush(pair);
      run_cell[pair] = cell;
      run_mass[pair] = 0;
    }
    run_mass[pair] += weight;
  }
};

struct Call {
  Args args;
  u64* faults;
  double* mass;
  i64 size, copies;
};

KERNEL count(const Call call) {
  const auto& [args, faults, mass, size, copies] = call;
  extern __shared__ Mass histogram[];  // `size * copies` cells
  for (int i = threadIdx.x; i < size * copies; i += BLOCK) histogram[i] = 0;
  __syncthreads();

  Tally tally = {histogram, mass, size, (int)copies, {}, {}};
  Fault fault;
  constexpr i64 TILE_ROWS = ROWS_AT_ONCE * UNROLL;
  for (i64 start = blockIdx.x * TILE_ROWS; start < args.rows; start += gridDim.x * TILE_ROWS) {
    const Tile tile(args, start, threadIdx.x / LANES, ROWS_AT_ONCE, 0);
#pragma unroll
    for (int i = 0; i < UNROLL; i++)
      if (tile.here[i]) run(args, tile.rows[i], fault, tally);
  }
#pragma unroll
  for (int pair = 0; pair < PAIRS; pair++) tally.flush(pair);
  fault.report(faults);
  __syncthreads();  // every run is in the histogram

  for (int cell = threadIdx.x; copies && cell < size; cell += BLOCK) {
    Mass sum = 0;
    for (int copy = 0; copy < copies; copy++) sum += histogram[cell * copies + ((copy + cell) & (copies - 1))];
    if (sum != 0) atomicAdd(mass + cell, (double)sum);
  }
}
