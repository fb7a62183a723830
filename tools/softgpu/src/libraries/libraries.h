// CuPy's wheel has Thrust and CUB as machine code. The files of this folder replace the few C++ functions that enter
// them, so CuPy's own choice of when to call them, and its checks of dtypes, still run.
#pragma once

#include "api/api.h"
#include "device/memory.h"
#include "device/streams.h"

// An element as a number that the host can compute with.
template <class T> auto value(T x) {
  if constexpr (std::is_integral_v<T>) return x;
  else return (double)x;
}

template <class T> bool is_nan(T x) { return value(x) != value(x); }

// The ascending order, with NaN last.
template <class T> bool comes_before(T a, T b) { return is_nan(b) ? !is_nan(a) : value(a) < value(b); }

// Calls `f<T>()` with the type that has this number in CuPy. Number 13 is bool.
template <class F> void for_dtype(int id, F f) {
  switch (id) {
#define CASE(id, T) \
  case id: return f.template operator()<T>();
    CASE(0, i8)
    CASE(1, u8)
    CASE(2, i16)
    CASE(3, u16)
    CASE(4, i32)
    CASE(5, u32)
    CASE(6, i64)
    CASE(7, u64)
    CASE(8, f16)
    CASE(9, float)
    CASE(10, double)
    CASE(13, u8)
    CASE(14, bf16)
#undef CASE
  }
  throw Failure{cudaErrorNotSupported, "sorts and reductions of complex numbers are not implemented"};
}

// What a library can reach on one device.
struct Memory {
  int device;
  template <class T> T* array(const void* start, u64 length) const {
    return length ? (T*)reachable((u64)start, length * sizeof(T), device).at((u64)start) : nullptr;
  }
};

struct Scratch {
  void* start = nullptr;
  u64 size = 0;
};

// Queues `work<T>(memory)`. It overwrites the scratch, as the real library would. A failure shows at the next wait.
template <class F> void call_library(const char* name, cudaStream_t handle, int dtype, Scratch scratch, F work) {
  run_call(name, [&] {
    softgpu_counters.library_calls++;
    trace(name);
    const Memory memory{current_device};
    enqueue_computation(stream_of(handle), [=] {
      std::fill_n(memory.array<u8>(scratch.start, scratch.size), scratch.size, GARBAGE);
      for_dtype(dtype, [&]<class T>() { work.template operator()<T>(memory); });
    });
  });
}
