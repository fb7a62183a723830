"""Host arrays: blocks that fit the cache, SIMD sorts of packed keys, and a thread pool."""
