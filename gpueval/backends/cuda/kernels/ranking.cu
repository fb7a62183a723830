// The passes over sorted keys that no step term goes into. Among equal scores the negatives' keys are the lower.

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

// Four numbers per block: positives, distinct scores, the sum of the positives' positions, and tied pairs. They
// are all that the AUC of one unweighted ranking needs.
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
      positions += key[j] & 1 ? i : 0;
      steps += change[j] > 1;
      if (change[j] == 1) tied += (u64)run_length(keys + i, -1, i + 1) * run_length(keys + i + 1, 1, n - i - 1);
    }
  }
  const u64 sums[4] = {reduce<BLOCK, Sum>(positives), reduce<BLOCK, Sum>(steps), reduce<BLOCK, Sum>(positions),
                       reduce<BLOCK, Sum>(tied)};
  if (threadIdx.x == 0)
    for (int j = 0; j < 4; j++) tallies[blockIdx.x * 4 + j] = sums[j];
}

// What each block's share adds up to, so that the blocks of steps.cu can each start in the middle.
KERNEL sum_shares(const Sorted sorted, Running* shares) {
  __shared__ Tile tile;
  Running carried = {};
  for (i64 start = blockIdx.x * sorted.share; start < least((blockIdx.x + 1) * sorted.share, sorted.n); start += TILE) {
    tile.load(sorted, start);
    scan_runs(tile.of_own_keys(), carried);
  }
  if (threadIdx.x == 0) shares[blockIdx.x] = carried;
}
