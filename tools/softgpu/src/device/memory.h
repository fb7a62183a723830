// Device memory and pinned host memory.
#pragma once

#include "common.h"

// One allocation. Its address, `start`, is not mapped in this process if it is on a device: the bytes are at `data`.
struct Allocation {
  u64 start = 0, size = 0;
  u8* data = nullptr;
  int device = 0;
  cudaMemoryType type = cudaMemoryTypeUnregistered;

  bool on_device() const { return type == cudaMemoryTypeDevice; }
  bool holds(u64 address, u64 bytes) const { return address - start < size && bytes <= size - (address - start); }
  u8* at(u64 address) const { return data + (address - start); }
};

u64 memory_size();
u64 bytes_in_use(int device);

u64 allocate(u64 size, int device, cudaMemoryType type);
void release(u64 address);

// The allocation that holds an address, or null.
const Allocation* allocation_at(u64 address);

// The allocation that holds these bytes. Throws unless a kernel on `device` may use them.
const Allocation& reachable(u64 address, u64 bytes, int device);
