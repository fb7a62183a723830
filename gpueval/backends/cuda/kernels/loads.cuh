// How threads read memory: 16 bytes at a time, where the pointer and the strides allow.

// Reads neighbouring values by the widest loads there are. `from` must be aligned to 16 bytes, or to all the values.
template <class T, int COUNT>
INLINE void load_aligned(const T* from, T (&to)[COUNT]) {
  constexpr int AT_ONCE = sizeof(T) * COUNT < 16 ? COUNT : 16 / sizeof(T), WORDS = AT_ONCE * sizeof(T) / 4;
  struct alignas(4 * WORDS) Words {
    u32 word[WORDS];
  };
#pragma unroll
  for (int i = 0; i < COUNT; i += AT_ONCE) {
    const Words words = *(const Words*)(from + i);
    memcpy(to + i, &words, sizeof words);
  }
}

// The values from `first` on, which is a multiple of COUNT, of a vector of `size`. The last one stands in past its end.
template <class T, int COUNT>
INLINE void load_run(const T* vector, i64 first, i64 size, T (&to)[COUNT]) {
  if (first + COUNT <= size && (u64)vector % least(sizeof to, (size_t)16) == 0) return load_aligned(vector + first, to);
#pragma unroll
  for (int i = 0; i < COUNT; i++) to[i] = vector[least(first + i, size - 1)];
}

constexpr int LONGEST_CHUNK = 16;

// A few of one thread's columns, with the bits that one array holds there.
template <class T, int COUNT>
struct Chunk {
  static constexpr int SIZE = COUNT;
  T bits[COUNT];
  int first, gap;

  INLINE int column(int place) const { return first + place * gap; }
  INLINE void load(const char* row, i64 step, bool aligned) {
    if (aligned) return load_aligned((const T*)row + first, bits);
#pragma unroll
    for (int place = 0; place < COUNT; place++) bits[place] = *(const T*)(row + column(place) * step);
  }
};

// Deals a row's columns to LANES threads, and calls `visit(chunk, place)` for each of this thread's. Chunks come in no
// promised order. Without UNROLLED a thread gets the same columns one by one, which is slow but takes little code.
template <class T, int LANES, bool CONTIGUOUS, bool UNROLLED, class Visit>
INLINE void each_column(const char* row, i64 step, int width, Visit visit) {
  constexpr int COUNT = !CONTIGUOUS ? 8 : sizeof(T) == 1 ? LONGEST_CHUNK : 32 / sizeof(T);
  const auto visit_one = [&](int column) { visit(Chunk<T, 1>{{*(const T*)(row + column * step)}, column, 0}, 0); };
  const int lane = threadIdx.x % LANES;

  int start = 0, stop = 0;  // the columns between these are in whole chunks
  if (!CONTIGUOUS) {
    stop = width - width % (LANES * COUNT);
  } else if (width >= (LANES + 1) * COUNT / 2) {  // with fewer columns, most threads would have no chunk
    start = -(u64)row % 16 / sizeof(T);
    stop = width - (width - start) % COUNT;
  }

#pragma unroll 1
  for (int first = start + lane * (CONTIGUOUS ? COUNT : 1); first < stop; first += LANES * COUNT) {
    Chunk<T, COUNT> chunk = {{}, first, CONTIGUOUS ? 1 : LANES};
    if constexpr (UNROLLED) {
      chunk.load(row, step, CONTIGUOUS);
#pragma unroll
      for (int place = 0; place < COUNT; place++) visit(chunk, place);
    } else {
#pragma unroll 1
      for (int place = 0; place < COUNT; place++) visit_one(chunk.column(place));
    }
  }
#pragma unroll 1
  for (int rest = lane; rest < width - (stop - start); rest += LANES)
    visit_one(rest < start ? rest : rest + (stop - start));
}
