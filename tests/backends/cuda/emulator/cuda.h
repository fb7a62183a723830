// The part of CUDA C++ that the kernels use, for g++. It includes no header, which keeps each build short.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static  // blocks run one at a time

struct Index {
  unsigned x;
};

extern "C" {
// From scheduler.cpp.
extern Index threadIdx, blockIdx, gridDim;
void __syncthreads();
unsigned long long emulated_shuffle(unsigned long long bits, int source_lane);

double fabs(double), floor(double), ceil(double), trunc(double), rint(double), sqrt(double);
double exp(double), expm1(double), log(double), log1p(double), log2(double), log10(double);
double sin(double), cos(double), tan(double), asin(double), acos(double), atan(double);
double sinh(double), cosh(double), tanh(double), asinh(double), acosh(double), atanh(double);
double pow(double, double), fmod(double, double), atan2(double, double), hypot(double, double);
double copysign(double, double);
}

#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)

template <class T>
T shuffle_from(unsigned mask, T value, int lane) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  if (mask != 0xffffffffu) __builtin_trap();  // only whole warps are emulated
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulated_shuffle(bits, lane);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bit) {
  return shuffle_from(mask, value, threadIdx.x % 32 ^ bit);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return shuffle_from(mask, value, lane < distance ? lane : lane - distance);
}

// No thread is interrupted between its load and its store. They are atomic so that TSan knows which accesses are.
template <class T>
T atomicAdd(T* address, T value) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  value += old;
  __atomic_store(address, &value, __ATOMIC_RELAXED);
  return old;
}
inline void atomicMax(unsigned long long* address, unsigned long long value) {
  if (value > __atomic_load_n(address, __ATOMIC_RELAXED)) __atomic_store_n(address, value, __ATOMIC_RELAXED);
}

// Arguments arrive as they do for cuLaunchKernel: an array of pointers to their values.
template <int... NUMBER>
struct Numbered {
  template <class... Parameters>
  static void call(void (*kernel)(Parameters...), void** arguments) {
    kernel(*(Parameters*)arguments[NUMBER]...);
  }
};
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  Numbered<__integer_pack(int(sizeof...(Parameters)))...>::call(kernel, arguments);
}

// The compiler's own account of the parameters, for Python to check each launch against.
template <class... Parameters>
const char* describe(void (*)(Parameters...), long* sizes) {
  ((*sizes++ = sizeof(Parameters)), ...);
  return __PRETTY_FUNCTION__;
}

#define EXPORT_KERNEL(kernel)                                                \
  extern "C" void run_thread(void** arguments) { call(kernel, arguments); } \
  extern "C" const char* describe_kernel(long* sizes) { return describe(kernel, sizes); }
