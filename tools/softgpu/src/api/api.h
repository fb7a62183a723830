// The files of this folder hold the calls of the CUDA runtime and driver that CuPy and torch make.
// build.py makes every other call fail, and print its name.
#pragma once

#include <functional>

#include "common.h"

constexpr int COMPUTE_CAPABILITY = 90;
constexpr int MOST_SHARED_BYTES = 227 << 10;  // This is what a kernel can have if it asks.

extern thread_local cudaError last_error;

// Runs one call, alone among all threads, and turns a Failure into its code.
cudaError run_call(const char* name, const std::function<void()>& call);

#define API(name, parameters, ...) \
  extern "C" EXPORT cudaError name parameters { return run_call(#name, [&] __VA_ARGS__); }
