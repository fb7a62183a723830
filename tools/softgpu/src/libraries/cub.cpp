// CUB's reductions, scans and histograms.

#include "libraries/libraries.h"

namespace {

// The numbers that CuPy gives its operations.
enum { SUM, MIN, MAX, ARGMIN, ARGMAX, CUMSUM, CUMPROD, PROD };
constexpr u64 WORKSPACE = 1024;

template <class T> T join(int op, T a, T b) {
  return op == SUM || op == CUMSUM ? T(value(a) + value(b)) : T(value(a) * value(b));
}

template <class T> T fold(int op, const T* x, u64 n) {
  if (n <= 1) return n ? x[0] : T(op == PROD);
  return join(op, fold(op, x, n / 2), fold(op, x + n / 2, n - n / 2));
}

// Where the least or the greatest value is. The first NaN wins.
template <class T> int extreme(int op, const T* x, int n) {
  int best = 0;
  for (int i = 1; i < n && !is_nan(x[best]); i++)
    if (op == MIN || op == ARGMIN ? !(value(x[i]) >= value(x[best])) : !(value(x[i]) <= value(x[best]))) best = i;
  return best;
}

// This works as a tree, like a GPU. So running sums of floats round differently from NumPy's, and need not be
// monotonic.
template <class T> void scan(int op, T* x, u64 n, u64 step = 1) {
  if (2 * step > n) return;
  for (u64 i = 2 * step - 1; i < n; i += 2 * step) x[i] = join(op, x[i - step], x[i]);
  scan(op, x, n, 2 * step);
  for (u64 i = 3 * step - 1; i < n; i += 2 * step) x[i] = join(op, x[i - step], x[i]);
}

}  // namespace

EXPORT void cub_device_segmented_reduce(void* scratch, u64& size, void* in, void* out, int rows, int width,
                                        cudaStream_t stream, int op, int dtype) {
  call_library("cub reduce", stream, dtype, {scratch, size}, [=]<class T>(Memory memory) {
    const T* x = memory.array<T>(in, (u64)rows * width);
    if (op == ARGMIN || op == ARGMAX) {
      *memory.array<int>(out, 1) = extreme(op, x, width);
      return;
    }
    T* results = memory.array<T>(out, rows);
    for (int row = 0; row < rows; row++, x += width)
      results[row] = op == MIN || op == MAX ? x[extreme(op, x, width)] : fold(op, x, width);
  });
}

EXPORT void cub_device_reduce(void* scratch, u64& size, void* in, void* out, int n, cudaStream_t stream, int op,
                              int dtype) {
  cub_device_segmented_reduce(scratch, size, in, out, 1, n, stream, op, dtype);
}

EXPORT void cub_device_scan(void* scratch, u64& size, void* in, void* out, int n, cudaStream_t stream, int op,
                            int dtype) {
  call_library("cub scan", stream, dtype, {scratch, size}, [=]<class T>(Memory memory) {
    scan(op, (T*)memmove(memory.array<T>(out, n), memory.array<T>(in, n), n * sizeof(T)), n);
  });
}

EXPORT void cub_device_histogram_range(void* scratch, u64& size, void* in, void* out, int levels, void* bins, u64 n,
                                       cudaStream_t stream, int dtype) {
  call_library("cub histogram", stream, dtype, {scratch, size}, [=]<class T>(Memory memory) {
    using Edge = std::conditional_t<std::is_integral_v<T>, double, T>;
    const Edge* edges = memory.array<Edge>(bins, levels);
    i64* counts = (i64*)memset(memory.array<i64>(out, levels - 1), 0, 8 * (levels - 1));
    for (T *x = memory.array<T>(in, n), *end = x + n; x < end; x++) {
      const int bin = std::upper_bound(edges, edges + levels, (Edge)*x, comes_before<Edge>) - edges;
      if (0 < bin && bin < levels) counts[bin - 1]++;
    }
  });
}

EXPORT void cub_device_histogram_even(void* scratch, u64& size, void* in, void* out, int levels, int low, int high,
                                      u64 n, cudaStream_t stream, int dtype) {
  call_library("cub histogram", stream, dtype, {scratch, size}, [=]<class T>(Memory memory) {
    i64* counts = (i64*)memset(memory.array<i64>(out, levels - 1), 0, 8 * (levels - 1));
    for (T *x = memory.array<T>(in, n), *end = x + n; x < end; x++)
      if (const i64 at = value(*x); low <= at && at < high) counts[(at - low) * (levels - 1) / (high - low)]++;
  });
}

EXPORT u64 cub_device_reduce_get_workspace_size(void*, void*, int, cudaStream_t, int, int) { return WORKSPACE; }
EXPORT u64 cub_device_segmented_reduce_get_workspace_size(void*, void*, int, int, cudaStream_t, int, int) {
  return WORKSPACE;
}
EXPORT u64 cub_device_scan_get_workspace_size(void*, void*, int, cudaStream_t, int, int) { return WORKSPACE; }
EXPORT u64 cub_device_histogram_range_get_workspace_size(void*, void*, int, void*, u64, cudaStream_t, int) {
  return WORKSPACE;
}
EXPORT u64 cub_device_histogram_even_get_workspace_size(void*, void*, int, int, int, u64, cudaStream_t, int) {
  return WORKSPACE;
}
