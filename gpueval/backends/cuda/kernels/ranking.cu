// Passes over sorted keys. A key holds a score, best first, and the label in its low bit: so among equal scores the
// negatives come first. Generated: Key, which is u32 or u64. Each block takes `share` keys in a row.

// How many keys from `from` on, going in `direction`, equal it; at most `most`. Costs the logarithm of the answer.
INLINE i64 run_length(const Key* from, i64 direction, i64 most) {
  i64 inside = 0, outside = 1;
  while (outside < most && from[outside * direction] == *from) inside = outside, outside *= 2;
  outside = least(outside, most);
  while (outside - inside > 1) {
    const i64 middle = (inside + outside) / 2;
    if (from[middle * direction] == *from)
      inside = middle;
    else
      outside = middle;
  }
  return outside;
}

// How a key differs from the next: 0 not at all, 1 in the label alone, more where its score ends.
INLINE Key change_after(const Key* keys, i64 i, i64 n) { return i + 1 < n ? keys[i] ^ keys[i + 1] : 2; }

// Four numbers per block: positives, distinct scores, the sum of the negatives' positions, and tied pairs.
KERNEL tally_keys(const Key* __restrict__ keys, i64 n, i64 share, u64* tallies) {
  constexpr int UNROLL = 4;
  const i64 stop = least((blockIdx.x + 1) * share, n);
  u64 positives = 0, steps = 0, positions = 0, tied = 0;
  for (i64 first = blockIdx.x * share + threadIdx.x; first < stop; first += UNROLL * BLOCK) {
    Key key[UNROLL], change[UNROLL];
#pragma unroll
    for (int j = 0; j < UNROLL; j++) {
      const i64 i = least(first + j * BLOCK, n - 1);
      key[j] = keys[i], change[j] = change_after(keys, i, n);
    }
#pragma unroll
    for (int j = 0; j < UNROLL; j++) {
      const i64 i = first + j * BLOCK;
      if (i >= stop) continue;
      positives += key[j] & 1;
      positions += key[j] & 1 ? 0 : i;
      steps += change[j] > 1;
      if (change[j] == 1) tied += (u64)run_length(keys + i, -1, i + 1) * run_length(keys + i + 1, 1, n - i - 1);
    }
  }
  const u64 sums[4] = {reduce<BLOCK, Sum>(positives), reduce<BLOCK, Sum>(steps), reduce<BLOCK, Sum>(positions),
                       reduce<BLOCK, Sum>(tied)};
  if (threadIdx.x == 0)
    for (int j = 0; j < 4; j++) tallies[blockIdx.x * 4 + j] = sums[j];
}

// One entry per distinct score, from entry 1 on. `before` holds the positives and distinct scores before each block.
KERNEL write_steps(const Key* __restrict__ keys, i64 n, i64 share, const i64* before, Key* step_keys, double* tp,
                   double* fp) {
  const i64 stop = least((blockIdx.x + 1) * share, n);
  i64 positives = before[blockIdx.x * 2], steps = before[blockIdx.x * 2 + 1];
  for (i64 start = blockIdx.x * share; start < stop; start += BLOCK) {
    const i64 i = start + threadIdx.x;
    const Key key = i < stop ? keys[i] : 0;
    const bool ends = i < stop && change_after(keys, i, n) > 1;
    const Scanned both = scan_block((u32)(key & 1) | (u32)ends << 16);  // two counts in one word
    if (ends) {
      const i64 entry = steps + (both.through >> 16), found = positives + (both.through & 0xffff);
      step_keys[entry] = key;
      tp[entry] = (double)found;
      fp[entry] = (double)(i + 1 - found);
    }
    positives += both.total & 0xffff;
    steps += both.total >> 16;
  }
}
