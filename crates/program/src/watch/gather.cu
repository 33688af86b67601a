// Moves the counts of one context from its modules' slots to a ring in the host's memory.
//
// The watcher queues this as one block, between the program's own launches. `ring.rs` reads what it
// writes. A step lasts as long as the longest chain of loads here, so each is made as early as it can be.
// A machine may have a driver and no compiler, so `gather.ptx` is kept beside this file.

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 max_stripes = 128, few_stripes = 32, ledger_slots = 65535, witness_words = 2097151;
constexpr u32 ring_words = 1 << 19, max_threads = 512, shares = 4, batch = max_threads / shares;

// A kernel enters its slot in the ledger, and the first gather after that sends the description.
enum class State : u32 { absent, entered, described };

// The header of a slot, as `crates/ptx/src/resident/storage.rs` declares it.
struct Slot {
  u64 threads;
  State state;
  // The slot that functions share counts no threads, and says that it uses no stripes.
  u32 stripes_used;
  u64* counters;
  // Whether it has been sent, its length in bytes, and those bytes.
  u64* description;
  u64 number, summed, capture_counts, stripe_words;
};

struct Ledger {
  u64 entered;
  Slot* slots[ledger_slots];
  // The ring's two counts, since reading the host's memory is slow.
  u64 written, read;
  u64 witness_words_used, witnesses[witness_words];
};

// The GPU, `exec` and the watcher each write to a cache line of their own.
struct Ring {
  volatile u64 written, after_written[15], read, after_read[15], of_the_watcher[16];
  u64 words[ring_words];
};

// A record is its tag, its length, and so many words.
enum Tag : u64 { description_tag = 1, counts_tag, witnesses_tag, end_tag };

static __device__ u64 least(u64 a, u64 b) { return a < b ? a : b; }

// All threads of the block make the same calls.
struct Writer {
  Ring* ring;
  u64 written, read;

  __device__ void publish() {
    __syncthreads();
    if (threadIdx.x != 0) return;
    __threadfence_system();
    ring->written = written;
  }

  __device__ void wait_for_room(u64 words) {
    __shared__ u64 latest;
    if (written + words - read <= ring_words) return;
    publish();
    if (threadIdx.x == 0) {
      do latest = ring->read;
      while (written + words - latest > ring_words);
    }
    __syncthreads();
    read = latest;
  }

  __device__ void put(const u64* words, u64 count) {
    while (count > 0) {
      const u64 part = least(count, ring_words / 4);
      wait_for_room(part);
      for (u64 at = threadIdx.x; at < part; at += blockDim.x)
        ring->words[(written + at) % ring_words] = words[at];
      written += part, words += part, count -= part;
    }
  }

  // Begins a record with up to four words of its own, which `more` words are to follow.
  __device__ void begin(Tag tag, u64 own, u64 more, u64 a = 0, u64 b = 0, u64 c = 0, u64 d = 0) {
    wait_for_room(2 + own);
    for (u32 at = threadIdx.x; at < 2 + own; at += blockDim.x)
      ring->words[(written + at) % ring_words] =
          at == 0 ? tag : at == 1 ? own + more : at == 2 ? a : at == 3 ? b : at == 4 ? c : d;
    written += 2 + own;
  }
};

// Stripes that are not in use hold zeros. With no test for those, all loads are under way together.
template <u32 stripes>
static __device__ u64 sum_of_share(const u64* first, u32 stride) {
  u64 sum = 0;
#pragma unroll
  for (u32 at = 0; at < stripes / shares; ++at) sum += first[at * stride];
  return sum;
}

// Sums a counter over one share of the stripes, and clears it there.
static __device__ u64 take(const Slot& slot, u64 counter, u32 share) {
  const u32 stripes = slot.stripes_used ? slot.stripes_used : max_stripes, stride = shares * slot.stripe_words;
  u64* const first = slot.counters + share * slot.stripe_words + counter;
  const u64 sum = stripes <= few_stripes ? sum_of_share<few_stripes>(first, stride) : sum_of_share<max_stripes>(first, stride);
  for (u32 at = 0; sum && share + at * shares < stripes; ++at) first[at * stride] = 0;
  return sum;
}

static __device__ void send(const Slot& slot, Writer& writer) {
  __shared__ u64 sums[shares][batch];
  if (slot.state == State::entered && !slot.description[0]) {
    const u64 words = (slot.description[1] + 7) / 8;
    writer.begin(description_tag, 2, words, u64(slot.description), slot.description[1]);
    writer.put(slot.description + 2, words);
    __syncthreads();
    if (threadIdx.x == 0) slot.description[0] = 1;
  }
  writer.begin(counts_tag, 4, slot.summed, u64(slot.description), slot.number, u64(slot.counters), slot.threads);
  for (u64 done = 0; done < slot.summed; done += batch) {
    const u32 count = least(slot.summed - done, batch);
    for (u32 task = threadIdx.x; task < shares * batch; task += blockDim.x)
      if (task % batch < count) sums[task / batch][task % batch] = take(slot, done + task % batch, task / batch);
    __syncthreads();
    for (u32 at = threadIdx.x; at < count; at += blockDim.x)
      for (u32 share = 1; share < shares; ++share) sums[0][at] += sums[share][at];
    __syncthreads();
    writer.put(sums[0], count);
    __syncthreads();
  }
  __syncthreads();
}

// The last gather of a run empties the ledger, and lets each site keep witnesses again.
extern "C" __global__ void __launch_bounds__(max_threads, 1)
    gather(Ledger* ledger, Ring* ring, u64 step, u64 is_last) {
  __shared__ Slot used[batch];
  __shared__ u32 used_count;
  // Where the gather can start early, `ring.rs` puts the instruction that waits for the launch before it here.
#ifdef __CUDA_ARCH__
  asm volatile("// await" ::: "memory");
#endif
  Writer writer = {ring, ledger->written, ledger->read};
  const u64 entered = ledger->entered, slots = least(entered, ledger_slots), width = least(blockDim.x, batch);
  const u64 captured = least(ledger->witness_words_used, witness_words);
  Slot* const earliest = ledger->slots[threadIdx.x];

  for (u64 first = 0; first < slots; first += width) {
    if (threadIdx.x == 0) used_count = 0;
    __syncthreads();
    if (threadIdx.x < width && first + threadIdx.x < slots) {
      Slot* const header = first == 0 ? earliest : ledger->slots[first + threadIdx.x];
      const Slot slot = *header;
      if (slot.threads || !slot.stripes_used) {
        used[atomicAdd(&used_count, 1u)] = slot;
        header->threads = 0, header->state = State::described;
      }
      if (is_last) {
        header->state = State::absent;
        for (u64 at = 0; at < slot.capture_counts; ++at) slot.counters[slot.summed + at] = 0;
      }
    }
    __syncthreads();
    const u32 count = used_count;
    for (u32 at = 0; at < count; ++at) send(used[at], writer);
    __syncthreads();
  }
  if (captured) {
    writer.begin(witnesses_tag, 0, captured);
    writer.put(ledger->witnesses, captured);
    __syncthreads();
    for (u64 at = threadIdx.x; at < captured; at += blockDim.x) ledger->witnesses[at] = 0;
  }
  writer.begin(end_tag, 2, 0, step, entered);
  writer.publish();
  if (threadIdx.x != 0) return;
  ledger->written = writer.written, ledger->read = writer.read, ledger->witness_words_used = 0;
  if (is_last) ledger->entered = 0;
}
