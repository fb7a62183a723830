#include "device/memory.h"

#include <map>

namespace {

// No processor maps addresses this high unless it is asked to, so the host faults if it reads device memory.
constexpr u64 FIRST_DEVICE_ADDRESS = 1ull << 53;
constexpr u64 ALIGNMENT = 512, GAP = 4096;

auto& allocations = *new std::map<u64, Allocation>;
auto& in_use = *new std::map<int, u64>;

u64 aligned(u64 size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

}  // namespace

u64 memory_size() { return setting("SOFTGPU_MEMORY_MB", 8192) << 20; }
u64 bytes_in_use(int device) { return in_use[device]; }

// No device address is used twice, and a gap follows each allocation, so that stale pointers and overruns fault.
u64 allocate(u64 size, int device, cudaMemoryType type) {
  static u64 next_address = FIRST_DEVICE_ADDRESS;
  Allocation made{.size = size, .device = device, .type = type};
  const u64 room = memory_size() - (made.on_device() ? in_use[device] : 0);
  made.data = size <= room ? (u8*)aligned_alloc(ALIGNMENT, aligned(size)) : nullptr;
  require(made.data, cudaErrorMemoryAllocation, "out of memory");
  memset(made.data, GARBAGE, size);
  made.start = made.on_device() ? next_address : (u64)made.data;
  if (made.on_device()) {
    next_address += aligned(size) + GAP;
    in_use[device] += size;
  }
  allocations[made.start] = made;
  return made.start;
}

void release(u64 address) {
  require(allocations.contains(address), cudaErrorInvalidValue, "freeing what was not allocated");
  const Allocation freed = allocations.extract(address).mapped();
  if (freed.on_device()) in_use[freed.device] -= freed.size;
  free(freed.data);
}

const Allocation* allocation_at(u64 address) {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const Allocation& before = std::prev(after)->second;
  return before.holds(address, 1) ? &before : nullptr;
}

const Allocation& reachable(u64 address, u64 bytes, int device) {
  const Allocation* found = allocation_at(address);
  require(found && found->holds(address, bytes), cudaErrorIllegalAddress, "an access outside every allocation");
  require(!found->on_device() || found->device == device, cudaErrorIllegalAddress,
          "an access to the memory of another device");
  return *found;
}
