// Merges rows into tables of totals, laid out as backends/totals.py says. Generated: SLOTS, TERMS and WEIGHTED.
//
// Each block has a table of its own in `tables`, and the host merges those. So no two blocks touch one number, and a
// run repeats to the last bit. The terms of a table with no weight are zeros, and mean nothing.

struct Table {
  double slot[SLOTS];
};

template <int AT>
struct SumAt {
  static INLINE void merge(Table& a, const Table& b) { a.slot[AT] += b.slot[AT]; }
};

template <int AT>
using SquaresAt = SumAt<AT>;

template <int AT>
struct MaxAt {
  static INLINE void merge(Table& a, const Table& b) { a.slot[AT] = greatest(a.slot[AT], b.slot[AT]); }
};

template <int AT>
struct SpreadAt {  // the heavier side keeps its pivot, so that a light outlier costs no precision
  static INLINE double between_means(const Table& a, const Table& b) {
    return (b.slot[AT] - a.slot[AT]) + (b.slot[AT + 1] - a.slot[AT + 1]);
  }
  static INLINE void merge(Table& a, const Table& b) {
    const bool keep = a.slot[0] >= b.slot[0];
    const double light = keep ? b.slot[0] : a.slot[0], heavy = keep ? a.slot[0] : b.slot[0];
    const double gap = between_means(a, b);
    const double shift = gap * (light / (light + heavy));
    a.slot[AT] = keep ? a.slot[AT] : b.slot[AT];
    a.slot[AT + 1] = keep ? a.slot[AT + 1] + shift : b.slot[AT + 1] - shift;
    a.slot[AT + 2] += b.slot[AT + 2] + gap * shift * heavy;
  }
};

template <int AT>
struct CovarianceAt {  // it comes before its two spreads, and so reads their means before those are merged
  static INLINE void merge(Table& a, const Table& b) {
    const bool keep = a.slot[0] >= b.slot[0];
    const double light = keep ? b.slot[0] : a.slot[0], heavy = keep ? a.slot[0] : b.slot[0];
    const double shift = SpreadAt<AT + 4>::between_means(a, b) * (light / (light + heavy));
    a.slot[AT] += b.slot[AT] + SpreadAt<AT + 1>::between_means(a, b) * shift * heavy;
  }
};

template <class... Terms>
struct Totals {
  Table table = {};
  bool has_weight = false;

  // Merges all but the number of rows, of a table that has some weight.
  INLINE void merge(const Table& other) {
    const double rows = table.slot[1];
    if (has_weight) {
      (Terms::merge(table, other), ...);
      table.slot[0] += other.slot[0];
    } else {
      table = other;
    }
    table.slot[1] = rows, has_weight = true;
  }
  INLINE void add(const Table& other) {
    if (other.slot[0] != 0) merge(other);
    table.slot[1] += other.slot[1];
  }
};

// One thread's rows. They are counted in an integer, which spares unweighted rows two float64 additions each.
struct RowTotals {
  Totals<TERMS> totals;
  i64 rows = 0;

  INLINE void add(bool counted, const Table& row) {
    rows += counted;
    if (row.slot[0] != 0) totals.merge(row);
  }
  INLINE Totals<TERMS> finished() {
    totals.table.slot[1] = (double)rows;
    if (!WEIGHTED) totals.table.slot[0] = (double)rows;
    return totals;
  }
};

// The value of the thread whose number differs by `bit`. The whole block must call it.
INLINE double swap_threads(double value, int bit) {
  __shared__ double posted[BLOCK];
  if (bit < WARP) return swap_lanes(value, bit);
  posted[threadIdx.x] = value;
  __syncthreads();
  value = posted[threadIdx.x ^ bit];
  __syncthreads();
  return value;
}

struct Call {
  Args args;
  u64* faults;
  double* tables;
  i64 columns, span;
};

// A block covers `span` neighbouring columns, a power of two, and each thread keeps to one of them. Where the totals
// have no columns, `columns` and `span` are 1.
KERNEL totals(const Call call) {
  const auto& [args, faults, tables, columns, span] = call;
  const u32 spans = (columns + span - 1) / span, own_table = blockIdx.x / spans;
  const i64 column = blockIdx.x % spans * span + threadIdx.x % (u32)span;
  const i64 step = ROWS_AT_ONCE / (u32)span, tile_rows = step * UNROLL;

  RowTotals sink;
  Fault fault;
  for (i64 start = own_table * tile_rows; column < columns && start < args.rows; start += gridDim.x / spans * tile_rows) {
    const Tile tile(args, start, threadIdx.x / LANES / (u32)span, step, column);
#pragma unroll
    for (int i = 0; i < UNROLL; i++)
      if (tile.here[i]) run(args, tile.rows[i], fault, sink);
  }
  fault.report(faults);

  Totals<TERMS> own = sink.finished();
  for (int bit = BLOCK / 2; bit >= span * LANES; bit /= 2) {
    Table other;
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot++) other.slot[slot] = swap_threads(own.table.slot[slot], bit);
    if (threadIdx.x < bit) own.add(other);
  }
  if (threadIdx.x >= span || column >= columns) return;

  double* stored = tables + (i64)own_table * SLOTS * columns + column;
  Totals<TERMS> merged;
#pragma unroll
  for (int slot = 0; slot < SLOTS; slot++) merged.table.slot[slot] = stored[slot * columns];
  merged.has_weight = merged.table.slot[0] != 0;
  merged.add(own.table);
#pragma unroll
  for (int slot = 0; slot < SLOTS; slot++) stored[slot * columns] = merged.table.slot[slot];
}
