// Streams, events and graphs.

#include "device/streams.h"

#include "api/api.h"

namespace {

Mark awaited(cudaStream_t handle) {
  Stream& stream = stream_of(handle);
  if (stream.capture)
    spoil(*stream.capture, cudaErrorStreamCaptureUnsupported, "waiting for a stream that is being captured");
  return covered_work(stream);
}

Mark awaited(cudaEvent_t handle) {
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
  event.capture = stream.capture;
  if (!stream.capture) event.mark = covered_work(stream);
}

cudaStreamCaptureStatus capture_status(Stream& stream) {
  for (const auto& capture : captures)
    require(!(stream.is_legacy && capture->origin->blocking), cudaErrorStreamCaptureImplicit,
            "a blocking stream is being captured");
  if (!stream.capture) return cudaStreamCaptureStatusNone;
  return stream.capture->spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

}  // namespace

// Streams and events

API(cudaStreamCreate, (cudaStream_t * stream), { *stream = new_stream(true); })
API(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags), { *stream = new_stream(!flags); })
API(cudaStreamCreateWithPriority, (cudaStream_t * stream, unsigned flags, int), { *stream = new_stream(!flags); })
API(cudaStreamDestroy, (cudaStream_t stream), { destroy_stream(stream); })
API(cudaStreamGetFlags, (cudaStream_t stream, unsigned* flags), { *flags = !stream_of(stream).blocking; })
API(cudaStreamGetPriority, (cudaStream_t, int* priority), { *priority = 0; })
API(cudaStreamGetDevice, (cudaStream_t stream, int* device), { *device = stream_of(stream).device; })
API(cudaStreamSynchronize, (cudaStream_t stream), {
  forbid_while_capturing("waiting for a stream");
  wait_for(awaited(stream));
})
API(cudaStreamQuery, (cudaStream_t stream), { require(poll(awaited(stream)), cudaErrorNotReady, ""); })
API(cudaEventCreate, (Event * *event), { *event = new Event{current_device}; })
API(cudaEventCreateWithFlags, (Event * *event, unsigned), { *event = new Event{current_device}; })
API(cudaEventDestroy, (Event * event), { delete event; })
API(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), { record(event, stream); })
API(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned), { record(event, stream); })
API(cudaEventSynchronize, (cudaEvent_t event), { wait_for(awaited(event)); })
API(cudaEventQuery, (cudaEvent_t event), { require(poll(awaited(event)), cudaErrorNotReady, ""); })
API(cudaStreamWaitEvent, (cudaStream_t handle, Event* event, unsigned), {
  Stream& stream = stream_of(handle);
  if (event->capture) {
    require(!event->capture->ended, cudaErrorInvalidValue, "the event is of a capture that has ended");
    if (stream.is_legacy)
      spoil(*event->capture, cudaErrorStreamCaptureImplicit, "the default stream cannot join a capture");
    if (!stream.capture) {
      stream.capture = event->capture;
      stream.capture->streams.push_back(&stream);
    }
  } else if (stream.capture && event->mark.stream) {
    spoil(*stream.capture, cudaErrorStreamCaptureIsolation, "a capture waits for work outside it");
  } else {
    enqueue(stream, nullptr, {event->mark});
  }
})

// Graphs

API(cudaThreadExchangeStreamCaptureMode, (cudaStreamCaptureMode * mode), { std::swap(*mode, capture_mode); })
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
  require(!stream.is_legacy, cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
  require(!stream.capture, cudaErrorIllegalState, "the stream is being captured already");
  stream.capture =
      captures.emplace_back(new Capture{.origin = &stream, .mode = mode, .id = ++count, .streams = {&stream}});
})
API(cudaStreamEndCapture, (cudaStream_t handle, Graph** graph), {
  const auto capture = stream_of(handle).capture;
  require(capture && capture->origin == &stream_of(handle), cudaErrorIllegalState, "no capture began on this stream");
  for (Stream* stream : capture->streams) stream->capture = nullptr;
  capture->ended = true;
  std::erase(captures, capture);
  *graph = nullptr;
  require(!capture->spoiled, cudaErrorStreamCaptureInvalidated, "an earlier error spoiled this capture");
  *graph = new Graph(std::move(capture->graph));
})
API(cudaGraphInstantiate, (Graph * *ready, Graph* graph), { *ready = new Graph(*graph); })
API(cudaGraphInstantiateWithFlags, (Graph * *ready, Graph* graph), { *ready = new Graph(*graph); })
API(cudaGraphGetNodes, (Graph * graph, void* nodes, u64* count), { *count = nodes ? 0 : graph->size(); })
API(cudaGraphDestroy, (Graph * graph), { delete graph; })
API(cudaGraphExecDestroy, (Graph * graph), { delete graph; })
API(cudaGraphUpload, (Graph*, cudaStream_t), {})
API(cudaGraphLaunch, (Graph * graph, cudaStream_t stream), {
  trace("launch a graph");
  for (const Work& work : *graph) enqueue(stream_of(stream), work);
})
