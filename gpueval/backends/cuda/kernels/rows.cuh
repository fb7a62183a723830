// What count.cu, totals.cu and write.cu share. Before this text, codegen.py writes a row program as:
//
//   LANES, UNROLL    threads that share a row (1, WARP or BLOCK); rows that a thread loads before it uses any
//   CONTIGUOUS       whether wide loads can be used: along a row's columns, or across rows that have none
//   Args             pointers, strides and constants, with `rows` and `width`
//   load(args, row, column) -> Row
//   load_neighbours(args, first, rows)     the same for UNROLL rows in a row, if CONTIGUOUS
//   present(args, row)
//   run(args, row, fault, sink)     checks the row, and hands its results to `sink`
//
// Each kernel takes one argument, its `Call`, which `launch.Launch.bind` packs.

constexpr int ROWS_AT_ONCE = BLOCK / LANES;

// A thread's rows. All loads are issued together, which is what keeps the memory bus full.
struct Tile {
  Row rows[UNROLL];
  bool here[UNROLL];

  // The rows `first`, `first + step` and so on.
  INLINE Tile(const Args& args, i64 first, i64 step, i64 column) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) rows[i] = load(args, least(first + i * step, args.rows - 1), column);
    find_present(args, first, step);
  }

  // Share number `share` of the `shares * UNROLL` rows from `start`, in whichever order loads fastest.
  INLINE Tile(const Args& args, i64 start, int share, int shares, i64 column) {
    if constexpr (CONTIGUOUS && UNROLL > 1) {
      load_neighbours(args, start + share * UNROLL, rows);
      find_present(args, start + share * UNROLL, 1);
    } else {
      *this = Tile(args, start + share, shares, column);
    }
  }

  INLINE void find_present(const Args& args, i64 first, i64 step) {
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
