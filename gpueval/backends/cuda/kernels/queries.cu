// Sums over the places of each row's ranking. A block takes a row at a time. Before this text, queries.py writes:
//
//   Score, Gain, Flag                 how scores, relevances and the mask are stored
//   MASKED, IGNORES, SPARSE           is there a mask; a relevance that drops its item; a CSR matrix of relevances?
//   CHECKS_MASK, FLOAT_SCORES         can the mask hold other values than 0 and 1; can a score be NaN?
//   SCORES, FIRST, IDEAL, NEEDS       the orders of places.py, and which of them the SUMS are over
//   Args, Place                       the terms' constants, and what they read
//   visit<ORDER>(args, place, sums)   adds the terms of one order's sums
//
// Only the best places matter, so a row is not sorted. A floor is found that few items exceed. Those are sorted in the
// block's own scratch memory, and the items that tie with the floor, of which there may be any number, are counted.

// Keys order values of one type. Floats of up to 32 bits never become doubles to be compared.
INLINE i64 key_of(float32 x) { return score_key(x.bits); }
INLINE i64 key_of(float16 x) { return score_key(widen_float16(x.bits)); }
INLINE i64 key_of(bfloat16 x) { return score_key(widen_bfloat16(x.bits)); }
INLINE i64 key_of(double x) { return score_key(x); }
INLINE i64 key_of(u64 x) { return (i64)(x ^ SIGN_BIT); }
template <class T> INLINE i64 key_of(T x) { return x; }

INLINE double value_of(float32 x) { return from_float32(x.bits); }
INLINE double value_of(float16 x) { return from_float32(widen_float16(x.bits)); }
INLINE double value_of(bfloat16 x) { return from_float32(widen_bfloat16(x.bits)); }
template <class T> INLINE double value_of(T x) { return (double)x; }

template <class T> INLINE bool is_zero(T x) { return key_of(x) == key_of(T{}); }
template <class T> INLINE bool is_nan(T x) { return !(sizeof(T) == 8 ? is_number(key_of(x)) : is_number((i32)key_of(x))); }

constexpr i64 LOWEST = (i64)SIGN_BIT;

struct Matrix {
  const char* data;
  i64 row_step, step;
};

struct Entry {
  i64 key, column;
};

struct Call {
  Matrix score, gain, mask;  // sparse relevances are a vector
  const i64 *row_starts, *columns;
  i64 rows, width, ignored, depths[3], slots, room;
  Entry* entries;    // `room` for each block
  Gain* dense;       // a row for each block, if SPARSE
  double* table;    // for each row: two counts, the sums, and three suspects
  Args args;
};

struct Query {
  const char *scores, *gains, *flags;
  i64 score_step, gain_step, flag_step;
  double ignored;

  INLINE Score score(int column) const { return *(const Score*)(scores + column * score_step); }
  INLINE Gain gain(int column) const { return *(const Gain*)(gains + column * gain_step); }
  INLINE Flag flag(int column) const { return *(const Flag*)(flags + column * flag_step); }
  INLINE bool has(int column) const {
    return !(MASKED && is_zero(flag(column))) && !(IGNORES && value_of(gain(column)) == ignored);
  }
  template <int ORDER> INLINE i64 key(int column) const {
    return ORDER == IDEAL ? key_of(gain(column)) : key_of(score(column));
  }
};

// Best first, by a bitonic network whose comparisons all point one way, so that `n` need not be a power of two.
// Columns break ties, so that sums repeat to the last bit.
__device__ void sort_entries(Entry* entries, int n) {
  __syncthreads();
  for (int run = 1; run < n; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      for (int i = threadIdx.x; i < n; i += BLOCK) {
        const int other = i ^ (gap == run ? 2 * run - 1 : gap);
        if (other < i || other >= n) continue;
        const Entry a = entries[i], b = entries[other];
        if (a.key < b.key || (a.key == b.key && a.column > b.column)) entries[i] = b, entries[other] = a;
      }
      __syncthreads();
    }
  }
}

// Deals the columns into slots. At least `depth` items reach the top of the slot that ranks `depth`-th, and only the
// slots before it hold items above that.
template <int ORDER>
INLINE i64 floor_of(const Call& call, const Query& query, Entry* entries) {
  const i64 depth = call.depths[ORDER];
  if (depth >= call.slots) return LOWEST;
  for (int slot = threadIdx.x; slot < call.slots; slot += BLOCK) {
    i64 top = LOWEST;
#pragma unroll 4
    for (int column = slot; column < call.width; column += call.slots)
      if (query.has(column)) top = greatest(top, query.key<ORDER>(column));
    entries[slot] = {top, slot};
  }
  sort_entries(entries, call.slots);
  return entries[depth - 1].key;
}

struct Tie {
  i64 above, tied, relevant_above, relevant;
  double gain;

  INLINE void add(Gain own) {
    tied++;
    if (!is_zero(own)) relevant++, gain += value_of(own);
  }
};

template <int ORDER>
INLINE void visit_tie(const Call& call, const Tie& tie, double* sums) {
  Place place = {0, (double)tie.tied, 0, tie.gain, (double)tie.relevant, (double)tie.relevant_above};
  double missed = 1;  // the chance that no earlier place of the tie is relevant
  const i64 places = tie.relevant ? least(tie.tied, call.depths[ORDER] - tie.above) : 0;
  for (i64 earlier = 0; earlier < places && missed > 0; earlier++) {
    place.rank = tie.above + earlier + 1, place.earlier = earlier;
    if constexpr (ORDER == FIRST) {
      place.tied = tie.tied - earlier, place.tie_relevant = missed * tie.relevant;
      missed *= (place.tied - tie.relevant) / place.tied;
    }
    visit<ORDER>(call.args, place, sums);
  }
}

// Each thread takes a run of the sorted entries, and the ties that begin in it. Returns how many are relevant.
template <int ORDER>
INLINE u32 visit_entries(const Call& call, const Query& query, const Entry* entries, int n, double* sums) {
  const int share = (n + BLOCK - 1) / BLOCK, start = least((int)threadIdx.x * share, n), stop = least(start + share, n);
  u32 own = 0;
  for (int i = start; i < stop; i++) own += !is_zero(query.gain(entries[i].column));
  const Scanned relevant = scan_block(own);
  i64 relevant_above = relevant.through - own;
  for (int i = start; i < stop && i < call.depths[ORDER]; i++) {
    if (i == 0 || entries[i].key != entries[i - 1].key) {
      Tie tie = {i, 0, relevant_above, 0, 0};
      for (int j = i; j < n && entries[j].key == entries[i].key; j++) tie.add(query.gain(entries[j].column));
      visit_tie<ORDER>(call, tie, sums);
    }
    relevant_above += !is_zero(query.gain(entries[i].column));
  }
  return relevant.total;
}

// Visits the items above `floor`, and then those that tie with it.
template <int ORDER>
INLINE void visit_from(const Call& call, const Query& query, i64 floor, Entry* entries, double* sums) {
  __shared__ u32 stored;
  __syncthreads();
  if (threadIdx.x == 0) stored = 0;
  __syncthreads();
  Tie tie = {};
#pragma unroll 4
  for (int column = threadIdx.x; column < call.width; column += BLOCK) {
    const i64 key = query.key<ORDER>(column);
    if (key < floor || !query.has(column)) continue;
    if (key == floor) {
      tie.add(query.gain(column));
    } else {
      tie.above++;
      if (ORDER != FIRST) entries[atomicAdd(&stored, 1u)] = {key, column};
    }
  }
  tie.above = reduce<BLOCK, Sum>(tie.above), tie.tied = reduce<BLOCK, Sum>(tie.tied);
  tie.relevant = reduce<BLOCK, Sum>(tie.relevant), tie.gain = reduce<BLOCK, Sum>(tie.gain);
  if constexpr (ORDER != FIRST) {
    sort_entries(entries, tie.above);
    tie.relevant_above = visit_entries<ORDER>(call, query, entries, tie.above, sums);
  }
  if (threadIdx.x == 0) visit_tie<ORDER>(call, tie, sums);
  __syncthreads();
}

INLINE Query query_at(const Call& call, i64 row) {
  const auto start = [&](const Matrix& matrix) { return matrix.data + row * matrix.row_step; };
  Query query = {start(call.score), start(call.gain), start(call.mask), call.score.step, call.gain.step, call.mask.step,
                 (double)call.ignored};
  if constexpr (SPARSE) {
    Gain* dense = call.dense + blockIdx.x * call.width;
    for (int column = threadIdx.x; column < call.width; column += BLOCK) dense[column] = Gain{};
    __syncthreads();
    for (i64 i = call.row_starts[row] + threadIdx.x; i < call.row_starts[row + 1]; i += BLOCK)
      dense[call.columns[i]] = ((const Gain*)call.gain.data)[i];
    __syncthreads();
    query.gains = (const char*)dense, query.gain_step = sizeof(Gain);
  }
  return query;
}

KERNEL rank_rows(const Call call) {
  Entry* entries = call.entries + blockIdx.x * call.room;
  for (i64 row = blockIdx.x; row < call.rows; row += gridDim.x) {
    const Query query = query_at(call, row);
    double sums[2 + SUMS] = {};

    double suspects[3] = {};  // a relevance, a score and a value of the mask: bad ones, if there are any
    i64 size = 0, best = LOWEST;  // the key of the best relevant score
#pragma unroll 4
    for (int column = threadIdx.x; column < call.width; column += BLOCK) {
      if (!query.has(column)) continue;
      size++;
      if (!is_zero(query.gain(column))) {
        const double gain = value_of(query.gain(column));
        if (!(gain > 0 && gain < infinity()) && fabs(suspects[0]) < infinity()) suspects[0] = gain;
        best = greatest(best, query.key<SCORES>(column)), sums[1] += 1;
      }
      if (FLOAT_SCORES && is_nan(query.score(column))) suspects[1] = value_of(query.score(column));
      if (CHECKS_MASK && value_of(query.flag(column)) != 1) suspects[2] = value_of(query.flag(column));
    }
    sums[0] = size;

    if constexpr (NEEDS[SCORES]) visit_from<SCORES>(call, query, floor_of<SCORES>(call, query, entries), entries, sums);
    if constexpr (NEEDS[FIRST]) visit_from<FIRST>(call, query, reduce<BLOCK, Max>(best), entries, sums);
    if constexpr (NEEDS[IDEAL]) {
      const i64 floor = greatest(floor_of<IDEAL>(call, query, entries), key_of(Gain{}));
      visit_from<IDEAL>(call, query, floor, entries, sums);
    }

#pragma unroll
    for (int i = 0; i < 2 + SUMS; i++) {
      const double total = reduce<BLOCK, Sum>(sums[i]);
      if (threadIdx.x == 0) call.table[row * (5 + SUMS) + i] = total;
    }
#pragma unroll
    for (int i = 0; i < 3; i++) {
      const double low = reduce<BLOCK, Min>(suspects[i]), high = reduce<BLOCK, Max>(suspects[i]);
      if (threadIdx.x == 0) call.table[row * (5 + SUMS) + 2 + SUMS + i] = low < 0 && high < infinity() ? low : high;
    }
  }
}
