// What count.cu, totals.cu and write.cu share. Before this text, codegen.py writes a row program as:
//
//   LANES, UNROLL    threads that share a row (1, WARP or BLOCK); rows that a thread loads before it uses any
//   Args             pointers, strides and constants, with `rows` and `width`
//   load(args, row, column) -> Row
//   present(args, row)
//   run(args, row, fault, sink)     checks the row, and hands its results to `sink`

constexpr int ROWS_AT_ONCE = BLOCK / LANES;

// A thread's rows `first`, `first + step`, ... All loads are issued together, which is what keeps the memory bus full.
struct Tile {
  Row rows[UNROLL];
  bool here[UNROLL];

  INLINE Tile(const Args& args, i64 first, i64 step, i64 column) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) rows[i] = load(args, least(first + i * step, args.rows - 1), column);
#pragma unroll
    for (int i = 0; i < UNROLL; i++) here[i] = first + i * step < args.rows && present(args, rows[i]);
  }
};

// The earliest check that a thread saw fail, and its greatest offending value: so the report is the same on every run.
struct Fault {
  int check = 1 << 30;
  u64 key = 0;

  INLINE bool fail(int failed, double value) {
    if (failed < check) check = failed, key = 0;
    if (failed == check) key = greatest(key, order_key(value));
    return false;
  }
  INLINE void report(u64* faults) const {
    if (key) atomicMax(faults + check, key);
  }
};
