// Streams, events and graph captures. Work is queued, and runs only when something waits for it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "common.h"

using Work = std::function<void()>;  // An empty one does nothing but take its turn.
using Graph = std::vector<Work>;

struct Stream;

// The work that a stream had been given at some time.
struct Mark {
  Stream* stream = nullptr;
  u64 position = 0;
};

struct Capture {
  Stream* origin;
  cudaStreamCaptureMode mode;
  u64 id;
  std::thread::id thread = std::this_thread::get_id();
  Graph graph;
  std::vector<Stream*> streams;  // The origin, and those that have joined it through an event.
  bool spoiled = false, ended = false;
};

struct Stream {
  struct Item {
    std::vector<Mark> after;
    Work work;
  };
  int device;
  bool blocking;  // Do this stream and the legacy default stream wait for each other?
  bool is_legacy = false;
  u64 issued = 0, done = 0;
  int polls = 0;
  std::deque<Item> queue;
  std::shared_ptr<Capture> capture;

  Mark mark() { return {this, issued}; }
};

struct Event {
  int device;
  Mark mark;
  std::shared_ptr<Capture> capture;
};

extern thread_local int current_device;
extern thread_local cudaStreamCaptureMode capture_mode;
extern std::vector<std::shared_ptr<Capture>>& captures;  // Those that have begun and not ended.

Stream& stream_of(cudaStream_t handle);
cudaStream_t new_stream(bool blocking);
void destroy_stream(cudaStream_t handle);

// Throws if some capture's mode forbids this thread to make a call that is unsafe in a capture.
void forbid_while_capturing(const char* call);
[[noreturn]] void spoil(Capture&, cudaError, const std::string& why);

void enqueue(Stream&, Work, std::vector<Mark> after = {});

// Queues a kernel or a library call, which does nothing while softgpu_set_executing has turned those off.
void enqueue_computation(Stream&, Work);

// What a wait for the stream covers: its own work, and the work that it implicitly waits for.
Mark covered_work(Stream&);

// Runs all of a device's queued work. A fault in it is left for the next wait.
void finish_device(int device);

// These run queued work, and throw the first fault that any of it has met since the last wait.
void wait_for(Mark);
void wait_for_device(int device);
bool poll(Mark);
