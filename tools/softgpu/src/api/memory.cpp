// Allocations, copies and fills.

#include "device/memory.h"

#include "api/api.h"
#include "device/streams.h"

namespace {

enum Wait { ASYNCHRONOUS, SYNCHRONOUS };

void* new_memory(u64 size, cudaMemoryType type) {
  forbid_while_capturing("an allocation");
  trace("allocate " + std::to_string(size));
  return size ? (void*)allocate(size, current_device, type) : nullptr;
}

// This reports no fault, since a caller that frees in a destructor would drop it.
void free_memory(void* pointer) {
  if (!pointer) return;
  forbid_while_capturing("freeing memory");
  const Allocation* found = allocation_at((u64)pointer);
  if (found && captures.empty()) finish_device(found->device);
  release((u64)pointer);
}

u8* bytes_at(const void* pointer, u64 size) {
  const Allocation* found = allocation_at((u64)pointer);
  require(found && found->holds((u64)pointer, size), cudaErrorInvalidValue, "a copy or fill outside every allocation");
  return found->at((u64)pointer);
}

// Ordinary host memory is read at once, and is waited for when it is written. Pinned memory is used when the copy runs.
void copy(void* to, const void* from, u64 size, cudaMemcpyKind kind, cudaStream_t handle, Wait wait) {
  if (!size) return;
  Stream& stream = stream_of(handle);
  const Allocation *target = allocation_at((u64)to), *source = allocation_at((u64)from);
  const bool to_device = target && target->on_device(), from_device = source && source->on_device();
  // These two throw now if an end of the copy is out of bounds.
  if (target || kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) bytes_at(to, size);
  if (source || kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice) bytes_at(from, size);
  if (to_device && !from_device) softgpu_counters.bytes_uploaded += size;
  if (from_device && !to_device) softgpu_counters.bytes_downloaded += size;
  trace((to_device == from_device ? "copy " : to_device ? "upload " : "download ") + std::to_string(size));

  std::shared_ptr<std::vector<u8>> staged;
  if (!source && !stream.capture) staged = std::make_shared<std::vector<u8>>((u8*)from, (u8*)from + size);
  enqueue(stream, [=] {
    const void* bytes = staged ? staged->data() : source ? bytes_at(from, size) : from;
    memmove(target ? bytes_at(to, size) : to, bytes, size);
  });
  const bool host_waits = !target || (wait == SYNCHRONOUS && !(to_device && from_device));
  if (host_waits && !stream.capture) wait_for(stream.mark());
}

void fill(void* to, int value, u64 size, cudaStream_t handle) {
  if (!size) return;
  bytes_at(to, size);
  trace("fill " + std::to_string(size));
  enqueue(stream_of(handle), [=] { memset(bytes_at(to, size), value, size); });
}

}  // namespace

API(cudaMalloc, (void** pointer, u64 size), { *pointer = new_memory(size, cudaMemoryTypeDevice); })
API(cudaMallocManaged, (void** pointer, u64 size, unsigned), { *pointer = new_memory(size, cudaMemoryTypeManaged); })
API(cudaHostAlloc, (void** pointer, u64 size, unsigned), { *pointer = new_memory(size, cudaMemoryTypeHost); })
API(cudaFree, (void* pointer), { free_memory(pointer); })
API(cudaFreeHost, (void* pointer), { free_memory(pointer); })
API(cudaMemGetInfo, (u64 * free, u64* total), {
  *total = memory_size();
  *free = *total - bytes_in_use(current_device);
})
API(cudaMemcpy, (void* to, void* from, u64 size, cudaMemcpyKind kind),
    { copy(to, from, size, kind, nullptr, SYNCHRONOUS); })
API(cudaMemcpyAsync, (void* to, void* from, u64 size, cudaMemcpyKind kind, cudaStream_t stream),
    { copy(to, from, size, kind, stream, ASYNCHRONOUS); })
API(cudaMemcpyPeer, (void* to, int, void* from, int, u64 size),
    { copy(to, from, size, cudaMemcpyDefault, nullptr, SYNCHRONOUS); })
API(cudaMemcpyPeerAsync, (void* to, int, void* from, int, u64 size, cudaStream_t stream),
    { copy(to, from, size, cudaMemcpyDefault, stream, ASYNCHRONOUS); })
API(cudaMemset, (void* to, int value, u64 size), { fill(to, value, size, nullptr); })
API(cudaMemsetAsync, (void* to, int value, u64 size, cudaStream_t stream), { fill(to, value, size, stream); })
API(cudaPointerGetAttributes, (cudaPointerAttributes * attributes, void* pointer), {
  const Allocation* found = allocation_at((u64)pointer);
  attributes->type = found ? found->type : cudaMemoryTypeUnregistered;
  attributes->device = found ? found->device : cudaInvalidDeviceId;
  attributes->devicePointer = found ? pointer : nullptr;
  attributes->hostPointer = found && found->on_device() ? nullptr : pointer;
})
