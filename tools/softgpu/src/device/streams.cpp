#include "device/streams.h"

#include <map>
#include <optional>
#include <set>
#include <utility>

Counters softgpu_counters;
thread_local int current_device;
thread_local cudaStreamCaptureMode capture_mode;
std::vector<std::shared_ptr<Capture>>& captures = *new std::vector<std::shared_ptr<Capture>>;

namespace {

constexpr size_t LONGEST_QUEUE = 1024;
constexpr int POLLS_UNTIL_DONE = 100;

bool executing = true;
auto& created = *new std::set<Stream*>;
auto& busy = *new std::vector<Stream*>;  // Streams that have queued work, in the order in which they got it.
auto& fault = *new std::optional<Failure>;

bool is_pending(Mark mark) { return mark.stream && mark.stream->done < mark.position; }

void finish(Mark mark) {
  while (is_pending(mark)) {
    Stream& stream = *mark.stream;
    const Stream::Item item = std::move(stream.queue.front());
    stream.queue.pop_front();
    if (stream.queue.empty()) std::erase(busy, &stream);
    for (Mark earlier : item.after) finish(earlier);
    try {
      if (item.work) item.work();
    } catch (const Failure& failure) {
      if (!fault) fault = failure;
    }
    stream.polls = 0;
    stream.done++;
  }
}

void finish_all(const std::vector<Mark>& marks) {
  if (std::ranges::any_of(marks, is_pending)) {
    softgpu_counters.waits++;
    trace("wait");
  }
  std::ranges::for_each(marks, finish);
}

void report_fault() {
  if (fault) throw *std::exchange(fault, std::nullopt);
}

// The legacy default stream and the blocking streams wait for each other.
std::vector<Mark> implied_waits(Stream& stream) {
  for (const auto& capture : captures)
    if (stream.is_legacy && capture->origin->blocking && capture->origin->device == stream.device)
      spoil(*capture, cudaErrorStreamCaptureImplicit, "the default stream was used while a blocking one is captured");
  std::vector<Mark> marks;
  for (Stream* other : busy)
    if (other->device == stream.device && other->blocking && stream.blocking && other->is_legacy != stream.is_legacy)
      marks.push_back(other->mark());
  return marks;
}

}  // namespace

extern "C" EXPORT void softgpu_set_executing(int on) { executing = on; }

Stream& stream_of(cudaStream_t handle) {
  static auto& legacy = *new std::map<int, Stream*>;
  thread_local std::map<int, Stream*> per_thread;
  const bool is_legacy = !handle || handle == cudaStreamLegacy;
  if (!is_legacy && handle != cudaStreamPerThread) {
    require(created.contains((Stream*)handle), cudaErrorInvalidResourceHandle, "no such stream");
    return *(Stream*)handle;
  }
  Stream*& stream = (is_legacy ? legacy : per_thread)[current_device];
  if (!stream) stream = new Stream{.device = current_device, .blocking = true, .is_legacy = is_legacy};
  return *stream;
}

cudaStream_t new_stream(bool blocking) {
  Stream* stream = new Stream{.device = current_device, .blocking = blocking};
  created.insert(stream);
  return (cudaStream_t)stream;
}

// The object stays, since its work may still be queued and events may still point to it.
void destroy_stream(cudaStream_t handle) { created.erase(&stream_of(handle)); }

void spoil(Capture& capture, cudaError code, const std::string& why) {
  capture.spoiled = true;
  throw Failure{code, why};
}

void forbid_while_capturing(const char* call) {
  if (capture_mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& capture : captures) {
    const bool own = capture->thread == std::this_thread::get_id() && capture->mode != cudaStreamCaptureModeRelaxed;
    const bool global = capture->mode == cudaStreamCaptureModeGlobal && capture_mode == cudaStreamCaptureModeGlobal;
    if (own || global) spoil(*capture, cudaErrorStreamCaptureUnsupported, std::string(call) + " during a capture");
  }
}

void enqueue(Stream& stream, Work work, std::vector<Mark> after) {
  if (stream.capture) {
    require(!stream.capture->spoiled, cudaErrorStreamCaptureInvalidated, "an earlier error spoiled this capture");
    stream.capture->graph.push_back(std::move(work));
    return;
  }
  for (Mark implied : implied_waits(stream)) after.push_back(implied);
  if (stream.queue.empty()) busy.push_back(&stream);
  stream.queue.push_back({std::move(after), std::move(work)});
  stream.issued++;
  static const size_t longest = setting("SOFTGPU_EAGER", 0) ? 0 : LONGEST_QUEUE;
  if (stream.queue.size() > longest) finish({&stream, stream.done + 1});
}

void enqueue_computation(Stream& stream, Work work) { enqueue(stream, executing ? std::move(work) : Work()); }

Mark covered_work(Stream& stream) {
  if (!implied_waits(stream).empty()) enqueue(stream, nullptr);
  return stream.mark();
}

// The stream that was given work last runs first, which is the order that shows a missing wait.
void finish_device(int device) {
  std::vector<Mark> marks;
  for (Stream* stream : busy)
    if (stream->device == device) marks.insert(marks.begin(), stream->mark());
  finish_all(marks);
}

void wait_for(Mark mark) {
  finish_all({mark});
  report_fault();
}

void wait_for_device(int device) {
  for (const auto& capture : captures)
    if (capture->origin->device == device)
      spoil(*capture, cudaErrorStreamCaptureUnsupported, "waiting for the device during a capture");
  finish_device(device);
  report_fault();
}

// Work is not done just because it is asked about, but a loop that asks must end.
bool poll(Mark mark) {
  if (is_pending(mark) && ++mark.stream->polls > POLLS_UNTIL_DONE) finish(mark);
  report_fault();
  return !is_pending(mark);
}
