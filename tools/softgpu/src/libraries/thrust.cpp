// Thrust's sorts.

#include <dlfcn.h>

#include <numeric>

#include "libraries/libraries.h"

namespace {

using Shape = std::vector<ptrdiff_t>;

// Scratch from CuPy's current allocator, which is reached through the CuPy module that holds the address `caller`.
struct CupyScratch : Scratch {
  void *module, *manager;

  CupyScratch(void* caller, void* manager, u64 bytes) : manager(manager) {
    Dl_info info;
    dladdr(caller, &info);
    module = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    size = bytes;
    start = ((void* (*)(void*, u64))dlsym(module, "cupy_malloc"))(manager, size);
    if (size && !start) throw std::bad_alloc();
  }
  ~CupyScratch() { ((int (*)(void*, void*))dlsym(module, "cupy_free"))(manager, start); }
};

// Sorts one row stably, and writes where each value came from if `order` is not null. NaN is last either way.
template <class T> void sort_row(T* values, u64* order, u64 width, bool descending) {
  std::vector<std::pair<T, u64>> row(width);
  for (u64 i = 0; i < width; i++) row[i] = {values[i], i};
  std::stable_sort(row.begin(), row.end(), [=](auto a, auto b) {
    if (descending && !is_nan(a.first) && !is_nan(b.first)) std::swap(a, b);
    return comes_before(a.first, b.first);
  });
  for (u64 i = 0; i < width; i++) values[i] = row[i].first;
  for (u64 i = 0; order && i < width; i++) order[i] = row[i].second;
}

void sort_rows(void* caller, int dtype, u64* order, void* data, const Shape& shape, long stream, void* manager,
               bool descending) {
  const u64 width = shape.back(), size = std::reduce(shape.begin(), shape.end(), u64{1}, std::multiplies{});
  // Thrust takes a second copy of all that it moves: the keys, any positions, and the row numbers of a matrix.
  u64 scratch_per_item = (order ? 8 : 0) + (shape.size() > 1 ? 8 : 0);
  run_call("thrust sort", [&] { for_dtype(dtype, [&]<class T>() { scratch_per_item += sizeof(T); }); });
  const CupyScratch scratch(caller, manager, size * scratch_per_item);
  const char* name = order ? "thrust argsort" : "thrust sort";
  call_library(name, (cudaStream_t)stream, dtype, scratch, [=]<class T>(Memory memory) {
    T* values = memory.array<T>(data, size);
    u64* positions = memory.array<u64>(order, order ? size : 0);
    for (u64 start = 0; start < size; start += width)
      sort_row(values + start, order ? positions + start : nullptr, width, descending);
  });
}

}  // namespace

EXPORT void thrust_sort(int dtype, void* data, u64*, const Shape& shape, long stream, void* manager, bool descending) {
  sort_rows(__builtin_return_address(0), dtype, nullptr, data, shape, stream, manager, descending);
}

EXPORT void thrust_argsort(int dtype, u64* order, void* data, void*, const Shape& shape, long stream, void* manager,
                           bool descending) {
  sort_rows(__builtin_return_address(0), dtype, order, data, shape, stream, manager, descending);
}

EXPORT void thrust_lexsort(int dtype, u64* order, void* data, u64 keys, u64 n, long stream, void*) {
  call_library("thrust lexsort", (cudaStream_t)stream, dtype, {}, [=]<class T>(Memory memory) {
    u64* positions = memory.array<u64>(order, n);
    std::iota(positions, positions + n, 0);
    for (T *key = memory.array<T>(data, keys * n), *end = key + keys * n; key < end; key += n)
      std::stable_sort(positions, positions + n, [=](u64 a, u64 b) { return comes_before(key[a], key[b]); });
  });
}
