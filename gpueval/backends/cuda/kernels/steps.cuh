// How the mass of each class builds up along sorted keys, which are laid out as backends/keys.py says.
// Generated: ITEMS, SHARE_WORDS; Key, which is u32 or u64; WEIGHTED and SEGMENTED; and Mass, which is Weight or i64.
//
// Keys are read from the last, so that the best score comes first. Each block takes `share` keys in a row, a tile at a
// time, and each of its threads takes ITEMS neighbours from the tile.

constexpr int TILE = BLOCK * ITEMS;
constexpr Key ABSENT = ~(Key)0;  // the key of a row with no weight, and of the places after the last key

struct Sorted {
  const Key* keys;
  const double* weights;
  const i32* segments;
  i64 n, share;
};

// A sum with what its rounding lost, so that every order of adding gives the same double.
struct Weight {
  double rounded, lost;
};
INLINE Weight plus(Weight a, Weight b) {
  const double sum = a.rounded + b.rounded, took = sum - a.rounded;
  return {sum, ((a.rounded - (sum - took)) + (b.rounded - took)) + (a.lost + b.lost)};
}
INLINE double as_double(Weight mass) { return mass.rounded + mass.lost; }
INLINE double as_double(i64 mass) { return (double)mass; }
INLINE void add_row(Weight& mass, const double* weight) { mass = plus(mass, Weight{*weight, 0}); }
INLINE void add_row(i64& mass, const double*) { mass++; }

enum Ending : i64 { NOTHING, STEP, SEGMENT };

// What a run of keys adds up to. Masses count from the start of the last segment that the run reaches.
struct Running {
  Mass tp, fp;
  Mass tp_before, fp_before;  // where the last step ended
  i64 steps;
  Ending ended;  // the most that has ended within the run

  INLINE void close(Ending ending) {
    if (ending == SEGMENT) tp = fp = Mass{};
    tp_before = tp, fp_before = fp;
    steps++;
    ended = greatest(ended, ending);
  }

  // This run, and then the next.
  INLINE Running then(const Running& next) const {
    Running both = next;
    both.steps += steps;
    if (next.ended == SEGMENT) return both;
    both.tp = plus(tp, next.tp), both.fp = plus(fp, next.fp);
    both.tp_before = next.ended ? plus(tp, next.tp_before) : tp_before;
    both.fp_before = next.ended ? plus(fp, next.fp_before) : fp_before;
    both.ended = greatest(ended, next.ended);
    return both;
  }
};

static_assert(sizeof(Running) <= 8 * SHARE_WORDS, "the host allots SHARE_WORDS to each block");

// A tile in shared memory, with the key that follows it. Neighbouring threads load neighbouring keys.
struct Tile {
  Key keys[TILE + 1];
  i32 segments[SEGMENTED ? TILE + 1 : 1];
  double weights[WEIGHTED ? TILE + 1 : 1];

  // The whole block must call it, after a barrier that follows any use of the last tile.
  INLINE void load(const Sorted& sorted, i64 start) {
    for (int i = threadIdx.x; i <= TILE; i += BLOCK) {
      const i64 at = sorted.n - 1 - start - i;
      keys[i] = at < 0 ? ABSENT : sorted.keys[at];
      if (SEGMENTED) segments[i] = at < 0 ? 0 : sorted.segments[at];
      if (WEIGHTED) weights[i] = at < 0 ? 0 : sorted.weights[at];
    }
    __syncthreads();
  }

  // Adds a key that is not absent, and says what ends with it.
  INLINE Ending add(int i, Running& running) const {
    if (keys[i] & 1)
      add_row(running.tp, weights + (WEIGHTED ? i : 0));
    else
      add_row(running.fp, weights + (WEIGHTED ? i : 0));
    if (keys[i + 1] == ABSENT || (SEGMENTED && segments[i] != segments[i + 1])) return SEGMENT;
    return (keys[i] ^ keys[i + 1]) > 1 ? STEP : NOTHING;
  }

  INLINE Running of_own_keys() const {
    Running running = {};
    for (int i = threadIdx.x * ITEMS; i < (threadIdx.x + 1) * ITEMS; i++)
      if (keys[i] != ABSENT)
        if (const Ending ending = add(i, running)) running.close(ending);
    return running;
  }
};

template <class T>
INLINE T from_lane_below(T value, int distance) {
  union {
    T whole;
    u64 words[sizeof(T) / 8];
  } moved = {value};
#pragma unroll
  for (u64& word : moved.words) word = __shfl_up_sync(WHOLE_WARP, word, distance);
  return moved.whole;
}

// Returns `carried`, then the runs of the threads before this one; and moves `carried` past every thread's run.
// The whole block must call it, and it is a barrier.
template <class Run>
INLINE Run scan_runs(Run own, Run& carried) {
  __shared__ Run of_warp[WARPS];
  const int lane = threadIdx.x % WARP, own_warp = threadIdx.x / WARP;
  for (int distance = 1; distance < WARP; distance *= 2) {
    const Run below = from_lane_below(own, distance);
    if (lane >= distance) own = below.then(own);
  }
  if (lane == WARP - 1) of_warp[own_warp] = own;
  const Run within_warp = from_lane_below(own, 1);
  __syncthreads();
  Run before = carried;
#pragma unroll 1
  for (int warp = 0; warp < WARPS; warp++) {
    if (warp == own_warp) before = carried;
    carried = carried.then(of_warp[warp]);
  }
  __syncthreads();
  return lane ? before.then(within_warp) : before;
}
