// What the threads of one block compute together. Blocks are BLOCK threads long, and never wait for each other.

constexpr int WARP = 32;
constexpr int WARPS = BLOCK / WARP;
constexpr u32 WHOLE_WARP = 0xffffffffu;

// Registers are capped so that a whole grid is resident at once, with no second wave of blocks to wait for.
#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK, BLOCKS_PER_PROCESSOR)

struct Sum {
  template <class T> static INLINE T of(T a, T b) { return plus(a, b); }
};
struct Max {
  template <class T> static INLINE T of(T a, T b) { return greatest(a, b); }
};
struct Min {
  template <class T> static INLINE T of(T a, T b) { return least(a, b); }
};

template <class T> INLINE T swap_lanes(T value, int bit) { return __shfl_xor_sync(WHOLE_WARP, value, bit); }

// Gives each of THREADS neighbours (one, a warp or the block) the reduction of their values. All of them must call it.
template <int THREADS, class Reduce, class T>
INLINE T reduce(T value) {
  if constexpr (THREADS >= WARP) {
    for (int bit = WARP / 2; bit > 0; bit /= 2) value = Reduce::of(value, swap_lanes(value, bit));
  }
  if constexpr (THREADS > WARP) {
    __shared__ T of_warp[WARPS];
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < WARPS; warp++) value = Reduce::of(value, of_warp[warp]);
    __syncthreads();
  }
  return value;
}

struct Scanned {
  u32 through;  // the sum up to and including this thread
  u32 total;
};

INLINE Scanned scan_block(u32 value) {
  __shared__ u32 of_warp[WARPS];
  const int lane = threadIdx.x % WARP, own_warp = threadIdx.x / WARP;
  for (int distance = 1; distance < WARP; distance *= 2) {
    const u32 below = __shfl_up_sync(WHOLE_WARP, value, distance);
    if (lane >= distance) value += below;
  }
  if (lane == WARP - 1) of_warp[own_warp] = value;
  __syncthreads();
  Scanned scanned = {value, 0};
  for (int warp = 0; warp < WARPS; warp++) {
    if (warp < own_warp) scanned.through += of_warp[warp];
    scanned.total += of_warp[warp];
  }
  __syncthreads();
  return scanned;
}
