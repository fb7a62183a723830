// Reductions over the columns of a row that LANES threads share. `add` is given the value at each place of a chunk in
// turn. After `finish`, which all those threads must call, they all hold the row's result.

template <class Reduce, class T>
struct Folded {
  T value;

  template <class Columns> INLINE void add(const Columns&, int, T more) { value = Reduce::of(value, more); }
  template <int LANES> INLINE void finish() { value = reduce<LANES, Reduce>(value); }
};

// The highest key, and the lowest column that has it.
template <class T>
struct Highest {
  T key;
  int column = 0x7fffffff;
  T chunk_key;
  int chunk_place;

  template <class Columns>
  INLINE void add(const Columns& chunk, int place, T other) {
    if (place == 0 || other > chunk_key) chunk_key = other, chunk_place = place;
    if (place < Columns::SIZE - 1) return;
    const int found = chunk.column(chunk_place);
    if (chunk_key > key || (chunk_key == key && found < column)) key = chunk_key, column = found;
  }
  template <int LANES>
  INLINE void finish() {
    const T top = reduce<LANES, Max>(key);
    column = reduce<LANES, Min>(key == top ? column : 0x7fffffff);
    key = top;
  }
};

struct Decay {  // e to the power of 0, -1, -2 and so on. The last entry stands for all that are too small to matter.
  static constexpr int LAST = 63;
  double of[LAST + 1];

  __device__ constexpr Decay() : of{1.0} {
    for (int n = 1; n < LAST; n++) of[n] = of[n - 1] * 0.36787944117144233;
  }
};
__device__ const Decay DECAY;

// The sum of exp(score - offset) over all columns but one, in one pass: `Ops.exp_sum` for float32 bits.
//
// The offset is the greatest score so far, rounded up to a whole number. When it rises, the total is rescaled by an
// entry of DECAY, so that float32 errors do not build up however often that happens.
struct ExpSum {
  static constexpr float LOWEST = -3.4028234663852886e38f;
  i64 left_out;
  float offset = LOWEST;
  double total = 0;
  float scores[LONGEST_CHUNK];

  INLINE void raise_offset(float to) {
    if (to > offset) total *= DECAY.of[(int)fminf(to - offset, Decay::LAST)], offset = to;
  }

  template <class Columns>
  INLINE void add(const Columns& chunk, int place, u32 bits) {
    const bool counts = (u32)(place * chunk.gap) != (u32)left_out - chunk.first;
    scores[place] = __uint_as_float(counts ? bits : 0xff800000u);
    if (place < Columns::SIZE - 1) return;
    float top = LOWEST;
#pragma unroll
    for (int i = 0; i < Columns::SIZE; i++) top = fmaxf(top, scores[i]);
    raise_offset(ceilf(top));
    total += from_float32(__float_as_uint(pairwise_sum<0, Columns::SIZE>()));
  }

  template <int FIRST, int COUNT>
  INLINE float pairwise_sum() const {
    if constexpr (COUNT == 1) return exponential(scores[FIRST] - offset);
    else return pairwise_sum<FIRST, COUNT / 2>() + pairwise_sum<FIRST + COUNT / 2, COUNT / 2>();
  }

  template <int LANES>
  INLINE void finish() {
    if constexpr (LANES > 1) raise_offset(reduce<LANES, Max>(offset));
    total = reduce<LANES, Sum>(total);
  }

  // As `Ops.exp_sum` gives it: -inf where there was nothing to sum, and NaN where a score was.
  INLINE double final_offset() const {
    const double wide = from_float32(__float_as_uint(offset));
    return total > 0 || wide == infinity() ? wide : total == 0 ? -infinity() : total;
  }

  // exp(x) for x <= 0, to 3e-7 relative; NaN stays NaN. The last step gives back what the rounding of `power` lost.
  static INLINE float exponential(float x) {
    x = x < -128.0f ? -128.0f : x;
    const float power = x * 1.44269504f;
    float rough;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(power));
    return fmaf(rough, fmaf(power, -0.693147181f, x), rough);
  }
};
