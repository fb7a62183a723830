// The devices, their properties, and the driver's contexts. The context of device n is the number n + 1.

#include <dlfcn.h>

#include "api/api.h"
#include "device/memory.h"
#include "device/streams.h"

namespace {

const int device_count = setting("SOFTGPU_DEVICES", 2);

// Selecting a device makes its context, which on a GPU takes hundreds of megabytes. So does allocating on it.
std::vector<bool> was_selected(device_count);

int attribute(int which) {
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return COMPUTE_CAPABILITY / 10;
    case cudaDevAttrMultiProcessorCount: return setting("SOFTGPU_PROCESSORS", 1);
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY: return 1024;
    case cudaDevAttrMaxBlockDimZ: return 64;
    case cudaDevAttrMaxGridDimX: return 0x7fffffff;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return 65535;
    case cudaDevAttrMaxSharedMemoryPerBlock: return 48 << 10;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return MOST_SHARED_BYTES;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return 65536;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrCanMapHostMemory: return 1;
    default: return 0;
  }
}

void check_device(int device) {
  require(0 <= device && device < device_count, cudaErrorInvalidDevice, "no such device");
}

}  // namespace

API(cuDriverGetVersion, (int* version), { *version = CUDA_VERSION; })
API(cudaDriverGetVersion, (int* version), { *version = CUDA_VERSION; })
API(cudaRuntimeGetVersion, (int* version), { *version = CUDA_VERSION; })
API(cudaGetDeviceCount, (int* count), { *count = device_count; })
API(cudaGetDevice, (int* device), { *device = current_device; })
API(cudaSetDevice, (int device), {
  check_device(device);
  current_device = device;
  was_selected[device] = true;
})
API(cudaDeviceGetAttribute, (int* value, int which, int device), {
  check_device(device);
  *value = attribute(which);
})
API(cudaDeviceSynchronize, (), { wait_for_device(current_device); })
API(cudaDeviceCanAccessPeer, (int* can, int, int), { *can = 0; })
API(cudaDeviceGetStreamPriorityRange, (int* least, int* greatest), {
  *least = 0;
  *greatest = -5;
})
API(cuDevicePrimaryCtxGetState, (int device, unsigned* flags, int* active), {
  check_device(device);
  *flags = 0;
  *active = was_selected[device] || bytes_in_use(device);
})
API(cudaGetDriverEntryPointByVersion, (const char* name, void** function, unsigned, u64, int* missing), {
  *function = dlsym(RTLD_DEFAULT, name);
  if (missing) *missing = !*function;
})
API(cuInit, (), {})
API(cuLogsRegisterCallback, (), {})
API(cuLogsUnregisterCallback, (), {})
API(cuCtxGetCurrent, (u64 * context), { *context = current_device + 1; })
API(cuCtxGetDevice, (int* device), { *device = current_device; })
API(cuStreamGetCtx, (cudaStream_t stream, u64* context), { *context = stream_of(stream).device + 1; })
API(cudaGetDeviceProperties, (cudaDeviceProp * properties, int device), {
  check_device(device);
  *properties = {};
  strcpy(properties->name, "softgpu (not a real GPU)");
  properties->totalGlobalMem = memory_size();
  properties->major = attribute(cudaDevAttrComputeCapabilityMajor);
  properties->warpSize = attribute(cudaDevAttrWarpSize);
  properties->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
  properties->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  properties->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  properties->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  properties->sharedMemPerBlockOptin = MOST_SHARED_BYTES;
  for (int axis = 0; axis < 3; axis++) {
    properties->maxThreadsDim[axis] = attribute(cudaDevAttrMaxBlockDimX + axis);
    properties->maxGridSize[axis] = attribute(cudaDevAttrMaxGridDimX + axis);
  }
})
