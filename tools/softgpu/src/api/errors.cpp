// How a call fails, and the names of the errors.

#include <mutex>
#include <utility>

#include "api/api.h"

thread_local cudaError last_error;

cudaError run_call(const char* name, const std::function<void()>& call) {
  static auto& lock = *new std::recursive_mutex;
  const std::lock_guard held(lock);
  try {
    call();
    return cudaSuccess;
  } catch (const Failure& failure) {
    if (failure.code == cudaErrorNotReady) return failure.code;
    fprintf(stderr, "softgpu: error %d from %s: %s\n", failure.code, name, failure.why.c_str());
    const bool of_runtime = !strncmp(name, "cuda", 4);
    if (of_runtime) last_error = failure.code;
    return failure.code;
  }
}

static const char* error_name(int code, bool of_driver) {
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

extern "C" EXPORT const char* cudaGetErrorName(int code) { return error_name(code, false); }
extern "C" EXPORT const char* cudaGetErrorString(int code) { return error_name(code, false); }
extern "C" EXPORT cudaError cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
extern "C" EXPORT cudaError cudaPeekAtLastError() { return last_error; }
extern "C" EXPORT cudaError softgpu_unsupported(const char* name) {
  return run_call(name, [] { throw Failure{cudaErrorNotSupported, "it is not implemented"}; });
}
// Libraries probe for this one, so it fails without a message.
extern "C" EXPORT cudaError cuGetExportTable() { return cudaErrorNotSupported; }
API(cuGetErrorName, (int code, const char** text), { *text = error_name(code, true); })
API(cuGetErrorString, (int code, const char** text), { *text = error_name(code, true); })
