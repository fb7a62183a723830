// Walks the steps of sorted keys with their masses in registers, and reduces terms of them by slot. A slot is a
// segment; or where MARKED, the steps up to one that reaches a mark. Before this text, steps.py writes:
//
//   SUMS, TERMS, MARKED    the first SUMS terms are summed, and the rest maximised
//   Args                   pointers, sizes and constants
//   visit(args, step, terms)    computes a step's terms, and stores those that are kept for each step
//
// No two threads add to one number, so a run repeats to the last bit. A slot's result is stored by the block in which it
// ends. What other blocks saw of it is in their `tails`, which the host adds.

struct Totals {
  double term[TERMS];
  i64 ended;  // has a slot ended within this run? Then the terms are those of the steps after it.

  static INLINE Totals none(i64 ended) {
    Totals totals;
#pragma unroll
    for (int j = 0; j < TERMS; j++) totals.term[j] = j < SUMS ? 0 : -infinity();
    totals.ended = ended;
    return totals;
  }
  INLINE Totals then(Totals next) const {
    if (next.ended) return next;
#pragma unroll
    for (int j = 0; j < TERMS; j++) next.term[j] = j < SUMS ? term[j] + next.term[j] : greatest(term[j], next.term[j]);
    next.ended = ended;
    return next;
  }
  INLINE void store(double* row) const {
#pragma unroll
    for (int j = 0; j < TERMS; j++) row[j] = term[j];
  }
};

// How many marks tp, fp and their total have reached. Each has a row of ascending marks that ends in infinity.
struct Marks {
  int reached[3] = {};
  double next[3] = {};

  INLINE i64 advance(const Args& args, double tp, double fp) {
    const double masses[3] = {tp, fp, tp + fp};
#pragma unroll
    for (int row = 0; row < 3; row++) {
      if (masses[row] < next[row]) continue;
      const double* marks = args.marks + row * args.marks_in_row;
      for (int beyond = args.marks_in_row - 1; reached[row] < beyond;) {
        const int middle = (reached[row] + beyond) / 2;
        if (marks[middle] <= masses[row])
          reached[row] = middle + 1;
        else
          beyond = middle;
      }
      next[row] = marks[reached[row]];
    }
    return reached[0] + reached[1] + reached[2];
  }
};

// `tails` has a row for each block: its terms, and then their slot. With `rows`, which gives each key's row, `cells`
// is told where in `args.table` each row's step is: in the table's first row for a negative, and else in its second.
KERNEL walk_steps(const Sorted sorted, const Running* shares, const Args args, double* results, double* tails,
                  const i64* rows, i64* cells) {
  __shared__ Tile tile;
  Running carried = {};
  for (u32 first = 0; first < blockIdx.x; first += BLOCK)
    scan_runs(first + threadIdx.x < blockIdx.x ? shares[first + threadIdx.x] : Running{}, carried);

  Totals tail = Totals::none(false);
  Marks marks;
  i64 slot = 0;
  for (i64 start = blockIdx.x * sorted.share; start < least((blockIdx.x + 1) * sorted.share, sorted.n); start += TILE) {
    tile.load(sorted, start);
    Running running = scan_runs(tile.of_own_keys(), carried);
    if (MARKED) slot = marks.advance(args, as_double(running.tp_before), as_double(running.fp_before));

    // The first slot that ends here may have begun in another thread, so it is stored only after the scan.
    Totals own = Totals::none(false), first = own;
    i64 first_slot = 0;
    for (int i = threadIdx.x * ITEMS; i < (threadIdx.x + 1) * ITEMS; i++) {
      const Key key = tile.keys[i];
      if (key == ABSENT) continue;
      if (SEGMENTED) slot = clamp_index(tile.segments[i], args.slots);
      if (rows) cells[rows[sorted.n - 1 - start - i]] = (key & 1) * args.table_stride + running.steps;
      const Ending ending = tile.add(i, running);
      if (!ending) continue;

      const Step step = {key, slot, running.steps, as_double(running.tp), as_double(running.fp),
                         as_double(running.tp_before), as_double(running.fp_before)};
      Totals of_step = Totals::none(false);
      visit(args, step, of_step.term);
      own = own.then(of_step);
      running.close(ending);
      if (MARKED) slot = marks.advance(args, step.tp, step.fp);
      if (ending == SEGMENT || slot != step.slot) {
        if (own.ended)
          own.store(results + step.slot * TERMS);
        else
          first = own, first_slot = step.slot;
        own = Totals::none(true);
      }
    }
    const Totals before = scan_runs(own, tail);
    if (own.ended) before.then(first).store(results + first_slot * TERMS);
  }
  if (threadIdx.x == BLOCK - 1) {
    tail.store(tails + blockIdx.x * (TERMS + 1));
    tails[blockIdx.x * (TERMS + 1) + TERMS] = (double)slot;
  }
}
