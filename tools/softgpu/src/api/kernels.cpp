// Loading and launching kernels.

#include "api/api.h"
#include "device/streams.h"
#include "ptx/kernel.h"

namespace {

void launch(const Kernel& kernel, Extent grid, Extent block, u32 shared, cudaStream_t handle, void** arguments) {
  Stream& stream = stream_of(handle);
  const u64 threads = (u64)block[0] * block[1] * block[2];
  require(kernel.device == current_device && stream.device == current_device, cudaErrorInvalidResourceHandle,
          "the kernel or the stream is not of the current device");
  require(grid[0] && grid[1] && grid[2] && grid[0] <= 0x7fffffff && grid[1] <= 65535 && grid[2] <= 65535,
          cudaErrorInvalidValue, "a bad grid");
  require(threads && threads <= kernel.most_threads && block[2] <= 64, cudaErrorInvalidValue, "a bad block");
  require(shared <= kernel.most_dynamic_shared, cudaErrorInvalidValue, "too much shared memory");
  Launch made{&kernel, grid, block, shared, std::vector<u8>(kernel.parameter_bytes)};
  for (const auto& parameter : kernel.parameters)
    memcpy(&made.parameters[parameter.offset], *arguments++, parameter.size);
  softgpu_counters.launches++;
  trace("launch " + kernel.name);
  enqueue_computation(stream, [made = std::move(made)] { execute(made); });
}

// The numbers of the driver's CUfunction_attribute.
enum Attribute {
  MOST_THREADS,
  SHARED_BYTES,
  CONSTANT_BYTES,
  LOCAL_BYTES,
  REGISTERS,
  PTX_VERSION,
  BINARY_VERSION,
  CACHE_MODE,
  MOST_DYNAMIC_SHARED
};

int attribute(const Kernel& kernel, Attribute which) {
  switch (which) {
    case MOST_THREADS: return kernel.most_threads;
    case SHARED_BYTES: return kernel.shared_bytes;
    case LOCAL_BYTES: return kernel.local_bytes;
    case REGISTERS: return 32;  // Only the compiler of machine code knows the real number.
    case PTX_VERSION:
    case BINARY_VERSION: return COMPUTE_CAPABILITY;
    case MOST_DYNAMIC_SHARED: return kernel.most_dynamic_shared;
    default: return 0;
  }
}

}  // namespace

API(cuModuleLoadData, (Module * *module, const char* ptx), { *module = load_module(ptx, current_device); })
API(cuModuleUnload, (Module*), {})
API(cuModuleGetFunction, (const Kernel** kernel, Module* module, const char* name),
    { *kernel = &module->kernel(name); })
API(cuModuleGetGlobal, (u64 * address, u64* size, Module* module, const char* name), {
  const Allocation found = module->variable(name);
  *address = found.start;
  if (size) *size = found.size;
})
API(cuFuncGetAttribute, (int* value, Attribute which, Kernel* kernel), { *value = attribute(*kernel, which); })
// The driver has cuFuncGetParamInfo for this, whose way of saying that no parameter is left is to fail.
extern "C" EXPORT u32 softgpu_parameter_size(const Kernel* kernel, u32 number) {
  return number < kernel->parameters.size() ? kernel->parameters[number].size : 0;
}
API(cuFuncSetAttribute, (Kernel * kernel, Attribute which, u32 value), {
  if (which != MOST_DYNAMIC_SHARED) return;
  require(kernel->shared_bytes + value <= MOST_SHARED_BYTES, cudaErrorInvalidValue, "too much shared memory");
  kernel->most_dynamic_shared = value;
})
API(cuLaunchKernel,
    (Kernel * kernel, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz, u32 shared, cudaStream_t stream, void** arguments,
     void**),
    {
      launch(*kernel, {gx, gy, gz}, {bx, by, bz}, shared, stream, arguments);
    })

// Torch's kernels are machine code, so they register and then fail to launch. torch_kernels.py steps in.

extern "C" EXPORT void* __cudaRegisterFatBinary(void* image) { return image; }
#define IGNORED(name) \
  extern "C" EXPORT int name() { return 0; }
IGNORED(__cudaRegisterFatBinaryEnd)
IGNORED(__cudaUnregisterFatBinary)
IGNORED(__cudaRegisterFunction)
IGNORED(__cudaRegisterVar)
IGNORED(__cudaPushCallConfiguration)
IGNORED(__cudaPopCallConfiguration)
IGNORED(__cudaGetKernel)
#define NO_IMAGE(name) \
  extern "C" EXPORT cudaError name() { return last_error = cudaErrorNoKernelImageForDevice; }
NO_IMAGE(__cudaLaunchKernel)
NO_IMAGE(cudaLaunchKernel)
NO_IMAGE(cudaLaunchKernelExC)
NO_IMAGE(cudaFuncGetAttributes)
NO_IMAGE(cudaFuncSetAttribute)
NO_IMAGE(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
