// The calls of the CUDA runtime and driver that CuPy and torch make. `build` makes the others fail by name.

#include <dlfcn.h>

#include "device.h"
#include "ptx.h"

namespace {

constexpr int MOST_SHARED = 227 << 10;

int attribute(int which) {
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return 9;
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
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return MOST_SHARED;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return 65536;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrWarpSize: return LANES;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrCanMapHostMemory: return 1;
    default: return 0;
  }
}

void check_device(int device) {
  require(0 <= device && device < device_count, cudaErrorInvalidDevice, "no such device");
}

void* new_memory(u64 size, cudaMemoryType type) {
  forbid_while_capturing("an allocation");
  trace("allocate " + std::to_string(size));
  return size ? (void*)allocate(size, current_device, type) : nullptr;
}

void free_memory(void* pointer) {
  if (!pointer) return;
  forbid_while_capturing("freeing memory");
  const Allocation* found = allocation_at((u64)pointer);
  if (found && captures.empty()) wait_for_device(found->device);
  release((u64)pointer);
}

u8* bytes_at(const void* pointer, u64 size) {
  const Allocation* found = allocation_at((u64)pointer);
  require(found && found->holds((u64)pointer, size), cudaErrorInvalidValue, "a copy or fill outside every allocation");
  return found->at((u64)pointer);
}

// Ordinary host memory is read at once, and is waited for when it is written. Pinned memory is used when the copy runs.
void copy(void* to, const void* from, u64 size, cudaMemcpyKind kind, cudaStream_t handle, bool wait) {
  if (!size) return;
  Stream& stream = stream_of(handle);
  const Allocation *target = allocation_at((u64)to), *source = allocation_at((u64)from);
  const bool to_device = target && target->type == cudaMemoryTypeDevice,
             from_device = source && source->type == cudaMemoryTypeDevice;
  if (target || kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) bytes_at(to, size);
  if (source || kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice) bytes_at(from, size);
  if (to_device && !from_device) softgpu_counters.bytes_uploaded += size;
  if (from_device && !to_device) softgpu_counters.bytes_downloaded += size;
  trace((to_device == from_device ? "copy " : to_device ? "upload " : "download ") + std::to_string(size));
  const auto staged =
      source || stream.capture ? nullptr : std::make_shared<std::vector<u8>>((u8*)from, (u8*)from + size);
  enqueue(stream, [=] {
    memmove(target ? bytes_at(to, size) : to, staged ? staged->data() : source ? bytes_at(from, size) : from, size);
  });
  if (!stream.capture && (!target || (wait && !(to_device && from_device)))) wait_for(stream.mark());
}

void fill(void* to, int value, u64 size, cudaStream_t handle) {
  if (!size) return;
  bytes_at(to, size), trace("fill " + std::to_string(size));
  enqueue(stream_of(handle), [=] { memset(bytes_at(to, size), value, size); });
}

// What a wait for this stream covers.
Mark latest(cudaStream_t handle) {
  Stream& stream = stream_of(handle);
  if (stream.capture)
    spoil(*stream.capture, cudaErrorStreamCaptureUnsupported, "waiting for a stream that is being captured");
  return include_implied_waits(stream), stream.mark();
}

Mark latest(cudaEvent_t handle) {
  Event& event = *(Event*)handle;
  if (event.capture && !event.capture->ended)
    spoil(*event.capture, cudaErrorCapturedEvent, "waiting for a captured event");
  forbid_while_capturing("waiting for an event");
  return event.mark;
}

void record(cudaEvent_t handle, cudaStream_t on) {
  Event& event = *(Event*)handle;
  Stream& stream = stream_of(on);
  require(event.device == stream.device, cudaErrorInvalidResourceHandle,
          "the event and the stream are on different devices");
  if (!(event.capture = stream.capture)) include_implied_waits(stream), event.mark = stream.mark();
}

cudaStreamCaptureStatus capture_status(Stream& stream) {
  for (const auto& capture : captures)
    require(!(stream.is_default && capture->origin->blocking), cudaErrorStreamCaptureImplicit,
            "a blocking stream is being captured");
  return !stream.capture           ? cudaStreamCaptureStatusNone
         : stream.capture->invalid ? cudaStreamCaptureStatusInvalidated
                                   : cudaStreamCaptureStatusActive;
}

void launch(const Kernel& kernel, std::array<u32, 3> grid, std::array<u32, 3> block, u32 shared, cudaStream_t handle,
            void** arguments) {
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
  softgpu_counters.launches++, trace("launch " + kernel.name);
  enqueue(stream, executing ? Work([made = std::move(made)] { execute(made); }) : Work());
}

const char* error_name(int code, bool of_driver) {
  switch (code) {
#define NAME(runtime, driver) \
  case cudaError##runtime: return of_driver ? "CUDA_ERROR_" #driver : "cudaError" #runtime;
    NAME(InvalidValue, INVALID_VALUE)
    NAME(MemoryAllocation, OUT_OF_MEMORY)
    NAME(InvalidDevice, INVALID_DEVICE)
    NAME(NoKernelImageForDevice, NO_BINARY_FOR_GPU)
    NAME(InvalidPtx, INVALID_PTX)
    NAME(InvalidResourceHandle, INVALID_HANDLE)
    NAME(IllegalState, ILLEGAL_STATE)
    NAME(SymbolNotFound, NOT_FOUND)
    NAME(NotReady, NOT_READY)
    NAME(IllegalAddress, ILLEGAL_ADDRESS)
    NAME(MisalignedAddress, MISALIGNED_ADDRESS)
    NAME(LaunchFailure, LAUNCH_FAILED)
    NAME(NotSupported, NOT_SUPPORTED)
    NAME(StreamCaptureUnsupported, STREAM_CAPTURE_UNSUPPORTED)
    NAME(StreamCaptureInvalidated, STREAM_CAPTURE_INVALIDATED)
    NAME(StreamCaptureIsolation, STREAM_CAPTURE_ISOLATION)
    NAME(StreamCaptureImplicit, STREAM_CAPTURE_IMPLICIT)
    NAME(CapturedEvent, CAPTURED_EVENT)
    default: return code ? "unknown error" : "no error";
  }
}

}  // namespace

// Errors and devices

extern "C" EXPORT const char* cudaGetErrorName(int code) { return error_name(code, false); }
extern "C" EXPORT const char* cudaGetErrorString(int code) { return error_name(code, false); }
extern "C" EXPORT cudaError cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
extern "C" EXPORT cudaError cudaPeekAtLastError() { return last_error; }
extern "C" EXPORT cudaError softgpu_unsupported(const char* name) {
  return api(name, [] { throw Failure{cudaErrorNotSupported, "it is not implemented"}; });
}
extern "C" EXPORT cudaError cuGetExportTable() { return cudaErrorNotSupported; }  // libraries probe it, so say nothing
API(cuGetErrorName, (int code, const char** text), { *text = error_name(code, true); })
API(cuGetErrorString, (int code, const char** text), { *text = error_name(code, true); })
API(cuDriverGetVersion, (int* version), { *version = CUDA_VERSION; })
API(cudaDriverGetVersion, (int* version), { *version = CUDA_VERSION; })
API(cudaRuntimeGetVersion, (int* version), { *version = CUDA_VERSION; })
API(cudaGetDeviceCount, (int* count), { *count = device_count; })
API(cudaGetDevice, (int* device), { *device = current_device; })
API(cudaSetDevice, (int device), { check_device(device), current_device = device; })
API(cudaDeviceGetAttribute, (int* value, int which, int device), { check_device(device), *value = attribute(which); })
API(cudaDeviceSynchronize, (), { wait_for_device(current_device); })
API(cudaDeviceCanAccessPeer, (int* can, int, int), { *can = 0; })
API(cudaDeviceGetStreamPriorityRange, (int* least, int* greatest), { *least = 0, *greatest = -5; })
API(cuDevicePrimaryCtxGetState, (int, unsigned* flags, int* active), { *flags = 0, *active = 1; })
API(cudaGetDriverEntryPointByVersion, (const char* name, void** function, unsigned, u64, int* missing), {
  *function = dlsym(RTLD_DEFAULT, name);
  if (missing) *missing = !*function;
})
API(cuInit, (), {})
API(cuLogsRegisterCallback, (), {})
API(cuLogsUnregisterCallback, (), {})
API(cuCtxGetCurrent, (u64* context), { *context = current_device + 1; })
API(cuCtxGetDevice, (int* device), { *device = current_device; })
API(cuStreamGetCtx, (cudaStream_t stream, u64* context), { *context = stream_of(stream).device + 1; })
API(cudaGetDeviceProperties, (cudaDeviceProp* p, int device), {
  check_device(device);
  *p = {};
  strcpy(p->name, "softgpu (not a real GPU)");
  p->totalGlobalMem = memory_size(), p->major = attribute(cudaDevAttrComputeCapabilityMajor), p->warpSize = LANES;
  p->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
  p->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  p->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  p->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock), p->sharedMemPerBlockOptin = MOST_SHARED;
  for (int axis = 0; axis < 3; axis++)
    p->maxThreadsDim[axis] = attribute(cudaDevAttrMaxBlockDimX + axis),
    p->maxGridSize[axis] = attribute(cudaDevAttrMaxGridDimX + axis);
})

// Memory

API(cudaMalloc, (void** pointer, u64 size), { *pointer = new_memory(size, cudaMemoryTypeDevice); })
API(cudaMallocManaged, (void** pointer, u64 size, unsigned), { *pointer = new_memory(size, cudaMemoryTypeManaged); })
API(cudaHostAlloc, (void** pointer, u64 size, unsigned), { *pointer = new_memory(size, cudaMemoryTypeHost); })
API(cudaFree, (void* pointer), { free_memory(pointer); })
API(cudaFreeHost, (void* pointer), { free_memory(pointer); })
API(cudaMemGetInfo, (u64* free, u64* total),
    { *total = memory_size(), *free = *total - bytes_in_use(current_device); })
API(cudaMemcpy, (void* to, void* from, u64 size, cudaMemcpyKind kind), { copy(to, from, size, kind, nullptr, true); })
API(cudaMemcpyAsync, (void* to, void* from, u64 size, cudaMemcpyKind kind, cudaStream_t stream),
    { copy(to, from, size, kind, stream, false); })
API(cudaMemcpyPeer, (void* to, int, void* from, int, u64 size),
    { copy(to, from, size, cudaMemcpyDefault, nullptr, true); })
API(cudaMemcpyPeerAsync, (void* to, int, void* from, int, u64 size, cudaStream_t stream),
    { copy(to, from, size, cudaMemcpyDefault, stream, false); })
API(cudaMemset, (void* to, int value, u64 size), { fill(to, value, size, nullptr); })
API(cudaMemsetAsync, (void* to, int value, u64 size, cudaStream_t stream), { fill(to, value, size, stream); })
API(cudaPointerGetAttributes, (cudaPointerAttributes* found, void* pointer), {
  const Allocation* in = allocation_at((u64)pointer);
  found->type = in ? in->type : cudaMemoryTypeUnregistered, found->device = in ? in->device : cudaInvalidDeviceId;
  found->devicePointer = in ? pointer : nullptr,
  found->hostPointer = found->type == cudaMemoryTypeDevice ? nullptr : pointer;
})

// Streams and events

API(cudaStreamCreate, (cudaStream_t* stream), { *stream = new_stream(true); })
API(cudaStreamCreateWithFlags, (cudaStream_t* stream, unsigned flags), { *stream = new_stream(!flags); })
API(cudaStreamCreateWithPriority, (cudaStream_t* stream, unsigned flags, int), { *stream = new_stream(!flags); })
API(cudaStreamDestroy, (cudaStream_t stream), { destroy_stream(stream); })
API(cudaStreamGetFlags, (cudaStream_t stream, unsigned* flags), { *flags = !stream_of(stream).blocking; })
API(cudaStreamGetPriority, (cudaStream_t, int* priority), { *priority = 0; })
API(cudaStreamGetDevice, (cudaStream_t stream, int* device), { *device = stream_of(stream).device; })
API(cudaStreamSynchronize, (cudaStream_t stream),
    { forbid_while_capturing("waiting for a stream"), wait_for(latest(stream)); })
API(cudaStreamQuery, (cudaStream_t stream), { require(poll(latest(stream)), cudaErrorNotReady, ""); })
API(cudaEventCreate, (Event* *event), { *event = new Event{current_device, 0}; })
API(cudaEventCreateWithFlags, (Event* *event, unsigned flags), { *event = new Event{current_device, flags}; })
API(cudaEventDestroy, (Event* event), { delete event; })
API(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), { record(event, stream); })
API(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned), { record(event, stream); })
API(cudaEventSynchronize, (cudaEvent_t event), { wait_for(latest(event)); })
API(cudaEventQuery, (cudaEvent_t event), { require(poll(latest(event)), cudaErrorNotReady, ""); })
API(cudaStreamWaitEvent, (cudaStream_t handle, Event* event, unsigned), {
  Stream& stream = stream_of(handle);
  if (event->capture) {
    require(!event->capture->ended, cudaErrorInvalidValue, "the event is of a capture that has ended");
    if (stream.is_default)
      spoil(*event->capture, cudaErrorStreamCaptureImplicit, "the default stream cannot join a capture");
    if (!stream.capture) (stream.capture = event->capture)->streams.push_back(&stream);
  } else if (stream.capture && event->mark.stream) {
    spoil(*stream.capture, cudaErrorStreamCaptureIsolation, "a capture waits for work outside it");
  } else {
    enqueue(stream, nullptr, {event->mark});
  }
})

// Graphs

API(cudaThreadExchangeStreamCaptureMode, (cudaStreamCaptureMode* mode), { std::swap(*mode, capture_mode); })
API(cudaStreamIsCapturing, (cudaStream_t stream, cudaStreamCaptureStatus* status),
    { *status = capture_status(stream_of(stream)); })
API(cudaStreamGetCaptureInfo, (cudaStream_t handle, cudaStreamCaptureStatus* status, u64* id, Graph** graph), {
  Stream& stream = stream_of(handle);
  *status = capture_status(stream);
  if (id && stream.capture) *id = stream.capture->id;
  if (graph && stream.capture) *graph = &stream.capture->graph;
})
API(cudaStreamBeginCapture, (cudaStream_t handle, cudaStreamCaptureMode mode), {
  static u64 count = 0;
  Stream& stream = stream_of(handle);
  require(!stream.is_default, cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
  require(!stream.capture, cudaErrorIllegalState, "the stream is being captured already");
  stream.capture =
      captures.emplace_back(new Capture{.origin = &stream, .mode = mode, .id = ++count, .streams = {&stream}});
})
API(cudaStreamEndCapture, (cudaStream_t handle, Graph** graph), {
  const auto capture = stream_of(handle).capture;
  require(capture && capture->origin == &stream_of(handle), cudaErrorIllegalState, "no capture began on this stream");
  for (Stream* stream : capture->streams) stream->capture = nullptr;
  capture->ended = true, std::erase(captures, capture), *graph = nullptr;
  require(!capture->invalid, cudaErrorStreamCaptureInvalidated, "an earlier error spoiled this capture");
  *graph = new Graph(std::move(capture->graph));
})
API(cudaGraphInstantiate, (Graph* *ready, Graph* graph), { *ready = new Graph(*graph); })
API(cudaGraphInstantiateWithFlags, (Graph* *ready, Graph* graph), { *ready = new Graph(*graph); })
API(cudaGraphGetNodes, (Graph* graph, void* nodes, u64* count), { *count = nodes ? 0 : graph->size(); })
API(cudaGraphDestroy, (Graph* graph), { delete graph; })
API(cudaGraphExecDestroy, (Graph* graph), { delete graph; })
API(cudaGraphUpload, (Graph*, cudaStream_t), {})
API(cudaGraphLaunch, (Graph* graph, cudaStream_t stream), {
  trace("launch a graph");
  for (const Work& work : *graph) enqueue(stream_of(stream), work);
})

// Kernels

API(cuModuleLoadData, (Module* *module, const char* ptx),
    { *module = load_module(ptx, current_device); })
API(cuModuleUnload, (Module*), {})
API(cuModuleGetFunction, (const Kernel** kernel, Module* module, const char* name),
    { *kernel = &module->kernel(name); })
API(cuModuleGetGlobal, (u64* address, u64* size, Module* module, const char* name), {
  const Allocation found = module->variable(name);
  *address = found.start;
  if (size) *size = found.size;
})
API(cuFuncGetAttribute, (int* value, int which, Kernel* kernel), {
  const u32 values[] = {kernel->most_threads,       kernel->shared_bytes, 0, kernel->local_bytes, 32, 90, 90, 0,
                        kernel->most_dynamic_shared};
  *value = which < (int)std::size(values) ? values[which] : 0;
})
API(cuFuncSetAttribute, (Kernel* kernel, int which, u32 value), {
  if (which != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
  require(kernel->shared_bytes + value <= MOST_SHARED, cudaErrorInvalidValue, "too much shared memory");
  kernel->most_dynamic_shared = value;
})
API(cuLaunchKernel,
    (Kernel * kernel, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz, u32 shared, cudaStream_t stream, void** arguments,
     void**),
    { launch(*kernel, {gx, gy, gz}, {bx, by, bz}, shared, stream, arguments); })

// Torch's kernels are machine code, so they register and then fail to launch. python/softgpu_torch.py steps in.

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
