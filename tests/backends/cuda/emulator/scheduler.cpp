// Runs a kernel on one host thread: a fiber per CUDA thread, one block at a time.
//
// A fiber runs until it meets a barrier or a shuffle, so a missing barrier shows as a wrong result in one of the two
// thread orders. This file is never instrumented. With WITH_ASAN or WITH_TSAN it tells the sanitizer about its fibers,
// and tells TSan that only a barrier, or the start or end of a block, orders one fiber after another.

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef WITH_ASAN
#define ASAN(...) __VA_ARGS__
#else
#define ASAN(...)
#endif
#ifdef WITH_TSAN
#define TSAN(...) __VA_ARGS__
#else
#define TSAN(...)
#endif

struct Index {
  unsigned x;
};
extern "C" {
Index threadIdx, blockIdx, gridDim;
}

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 256 * 1024;

// Threads wait at a meeting until all that it expects have come. Two rounds can overlap, so each has its own mail.
struct Meeting {
  int arrived;
  unsigned round;
  unsigned long long mail[2][WARP];
};

struct Fiber {
  void* registers[5];  // for __builtin_setjmp, which makes no system call, unlike swapcontext
  ucontext_t start;
  bool started, finished;
  const void* stack;
  size_t stack_bytes;
  void* tsan;
  const Meeting* waits_at;
  unsigned waits_in_round;
};

Fiber fibers[MOST_THREADS], scheduler, *running;
Meeting block_meeting, warp_meetings[MOST_THREADS / WARP];
int block_threads;
void (*kernel)(void**);
void** kernel_arguments;
char block_begins, block_ends;  // addresses for TSan to hang an order on

[[gnu::noinline]] void resume(Fiber* fiber) {
  if (fiber->started) __builtin_longjmp(fiber->registers, 1);
  fiber->started = true;
  setcontext(&fiber->start);
}

[[gnu::noinline]] void switch_to(Fiber* next) {
  ASAN(void* fake_stack = nullptr);
  if (__builtin_setjmp(running->registers) == 0) {
    running = next;
    ASAN(__sanitizer_start_switch_fiber(&fake_stack, next->stack, next->stack_bytes));
    TSAN(__tsan_switch_to_fiber(next->tsan, __tsan_switch_to_fiber_no_sync));
    resume(next);
  }
  ASAN(if (running == &scheduler) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
       else __sanitizer_finish_switch_fiber(fake_stack, &scheduler.stack, &scheduler.stack_bytes));
}

void serve_blocks() {
  ASAN(__sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes));
  while (true) {
    TSAN(__tsan_acquire(&block_begins));
    kernel(kernel_arguments);
    TSAN(__tsan_release(&block_ends));
    running->finished = true;
    switch_to(&scheduler);
  }
}

void create(Fiber& fiber, int number) {
  void* stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fiber.stack = stack;
  fiber.stack_bytes = STACK_BYTES - 320 * number % 65536;  // staggered, or all the tops share a few cache sets
  getcontext(&fiber.start);
  fiber.start.uc_stack = {stack, 0, fiber.stack_bytes};
  makecontext(&fiber.start, serve_blocks, 0);
  TSAN(fiber.tsan = __tsan_create_fiber(0));
}

void meet(Meeting& meeting, int expected) {
  running->waits_at = &meeting;
  running->waits_in_round = meeting.round;
  if (++meeting.arrived == expected) {
    meeting.arrived = 0;
    meeting.round++;
  }
  switch_to(&scheduler);
}

bool can_run(const Fiber& fiber) {
  return !fiber.finished && !(fiber.waits_at && fiber.waits_at->round == fiber.waits_in_round);
}

// Each warp runs as far as it can before the next starts, which puts warps as far apart as they can get.
bool run_block(bool backwards) {
  for (int thread = 0; thread < block_threads; thread++) fibers[thread].finished = false, fibers[thread].waits_at = nullptr;
  TSAN(__tsan_release(&block_begins));
  for (int left = block_threads; left > 0;) {
    bool block_moved = false;
    for (int first = 0; first < block_threads;) {
      bool warp_moved = false;
      for (int turn = first; turn < first + WARP; turn++) {
        threadIdx.x = backwards ? block_threads - 1 - turn : turn;
        Fiber& fiber = fibers[threadIdx.x];
        if (!can_run(fiber)) continue;
        switch_to(&fiber);
        left -= fiber.finished;
        block_moved = warp_moved = true;
      }
      if (!warp_moved) first += WARP;
    }
    if (!block_moved) return false;
  }
  TSAN(__tsan_acquire(&block_ends));
  return true;
}

}  // namespace

extern "C" void __syncthreads() {
  [[maybe_unused]] void* order = block_meeting.mail[block_meeting.round % 2];
  TSAN(__tsan_release(order));
  meet(block_meeting, block_threads);
  TSAN(__tsan_acquire(order));
}

extern "C" unsigned long long emulated_shuffle(unsigned long long bits, int source_lane) {
  Meeting& meeting = warp_meetings[threadIdx.x / WARP];
  unsigned long long* mail = meeting.mail[meeting.round % 2];
  mail[threadIdx.x % WARP] = bits;
  meet(meeting, WARP);
  return mail[source_lane];
}

// False if some threads wait for others that never come.
extern "C" bool launch(void (*run_thread)(void**), unsigned blocks, int threads, void** arguments, bool backwards) {
  kernel = run_thread, kernel_arguments = arguments, block_threads = threads, gridDim.x = blocks;
  running = &scheduler, scheduler.started = true;
  TSAN(scheduler.tsan = __tsan_get_current_fiber());
  for (int thread = 0; thread < threads; thread++)
    if (!fibers[thread].stack) create(fibers[thread], thread);
  for (unsigned turn = 0; turn < blocks; turn++) {
    blockIdx.x = backwards ? blocks - 1 - turn : turn;
    if (run_block(backwards)) continue;
    for (Fiber& fiber : fibers) fiber.stack = nullptr, fiber.started = false;  // abandon them where they wait
    for (Meeting& meeting : warp_meetings) meeting.arrived = 0;
    block_meeting.arrived = 0;
    return false;
  }
  return true;
}
