// The greatest value in each bin, as an atomic maximum of order keys. `keys` starts as zeros.

KERNEL raise_bins(const i64* index, const double* values, i64 n, u64* keys, i64 size) {
  i64 bin = -1;
  u64 key = 0;  // held back while the bin stays the same
  for (i64 i = (i64)blockIdx.x * BLOCK + threadIdx.x; i < n; i += (i64)gridDim.x * BLOCK) {
    if (index[i] != bin) {
      if ((u64)bin < (u64)size) atomicMax(keys + bin, key);
      bin = index[i], key = 0;
    }
    key = greatest(key, order_key(values[i]));
  }
  if ((u64)bin < (u64)size) atomicMax(keys + bin, key);
}

KERNEL read_bins(const u64* keys, i64 size, double* values) {
  for (i64 i = (i64)blockIdx.x * BLOCK + threadIdx.x; i < size; i += (i64)gridDim.x * BLOCK)
    values[i] = keys[i] ? from_order_key(keys[i]) : -infinity();
}
