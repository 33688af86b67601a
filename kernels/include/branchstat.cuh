// One-line probes for branches that should be rare.
//
//   if (COUNT_IF("singular", fabsf(det) < 1e-12f)) ...    a visit, and a hit when true
//   if (COUNT_IF("negative", v < 0, v, path)) ...         also keeps v and path for the first hits
//   COUNT_EVENT("gave_up", residual);                     a hit with no denominator
//
// A name is a string literal of 1 to 128 bytes, and probes with one name add up. Values are
// evaluated only on a hit. In host code, in a constant expression, or with -DBRANCHSTAT_OFF,
// COUNT_IF is just its condition.
#ifndef BRANCHSTAT_CUH
#define BRANCHSTAT_CUH

#ifdef __CUDACC__
#define BRANCHSTAT_INLINE __host__ __device__ __forceinline__
#else
#define BRANCHSTAT_INLINE inline
#endif

namespace branchstat {

using u32 = unsigned;
using u64 = unsigned long long;

// The kinds from `branch` on are automatic.
enum Kind : u64 { named, event, branch, ternary, clamp, nonfinite };
// Added to the kind in the id of a probe's witness slot, or of its count of divergent warps.
enum Role : u64 { witness_role = 0x100, warps_role = 0x200 };

// A probe's id is a list of 64-bit words: its kind, a hash of its file's name, its line, the
// length of its name, and the name. As template arguments they give each probe its own counters
// with nothing to register, and they survive in the counters' symbol for the host to read.
template <u64 Size>
BRANCHSTAT_INLINE constexpr u64 name_word(const char (&name)[Size], u64 word) {
  static_assert(Size > 1 && Size <= 129, "a probe's name must be 1 to 128 bytes long");
  u64 packed = 0;
  for (u64 at = 8 * word; at < 8 * word + 8 && at < Size; ++at)
    packed |= u64(static_cast<unsigned char>(name[at])) << at % 8 * 8;
  return packed;
}

BRANCHSTAT_INLINE constexpr u64 fnv1a(const char* text) {
  u64 hash = 0xcbf29ce484222325;
  while (*text) hash = (hash ^ static_cast<unsigned char>(*text++)) * 0x100000001b3;
  return hash;
}

#if defined(BRANCHSTAT_CPU)

template <u64... ProbeId>
inline void count(bool hit) {
  cpu::Counter<ProbeId...>::add(hit);
}

#elif defined(__CUDACC__)

// Blocks that run at once spread over the stripes, so that no address is contended. Each has a
// cache line to itself, because atomics on one line queue up.
constexpr u32 stripe_count = 256;
struct alignas(128) Stripe {
  u64 hits, visits;
};

#ifdef BRANCHSTAT_RESIDENT
// In a user's own program the pass lays out all counters, and only the symbol matters. It is not that
// of the portable probe, which a file from plain nvcc may bring to the same link.
template <u64... ProbeId>
__device__ char probe_id;
template <u64... SlotId>
__device__ char witness_slot;
#define BRANCHSTAT_SYMBOL probe_id
#else
template <u64... ProbeId>
__device__ Stripe counters[stripe_count];
#define BRANCHSTAT_SYMBOL counters
#endif

__device__ __forceinline__ u32 lane() {
  u32 lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// Any thread may call this from any branch. The lanes that arrive together send one request, and
// none waits for a lane that is elsewhere.
__device__ __forceinline__ void count_in(Stripe* stripes, bool hit) {
  const u32 lane = branchstat::lane();
  Stripe& stripe = stripes[(blockIdx.x + blockIdx.y) % stripe_count];

  const u32 visitors = __activemask(), hitters = __ballot_sync(visitors, hit);
  if (visitors == ~0u) {
    // Two lanes of one instruction reach adjacent words for the price of one atomic.
    if (lane < 2) atomicAdd(&stripe.hits + lane, u64(__popc(lane ? visitors : hitters)));
  } else if (lane == __ffs(visitors) - 1) {
    atomicAdd(&stripe.visits, u64(__popc(visitors)));
    if (hitters) atomicAdd(&stripe.hits, u64(__popc(hitters)));
  }
}

#if defined(__CUDA_ARCH__) && !defined(BRANCHSTAT_OFF) && \
    (defined(BRANCHSTAT_RESIDENT) || (defined(BRANCHSTAT_MARKERS) && !defined(BRANCHSTAT_PORTABLE)))
// The code is then the same whatever probes are to note, so that the compiler optimises and rounds
// a replay as it did the run. Witnesses and divergence only add symbols, and the pass does the rest.
#define BRANCHSTAT_FOR_PASS
#ifndef BRANCHSTAT_WITNESSES
#define BRANCHSTAT_WITNESSES 0
#endif

// Matches `probe_key` in `crates/ptx/src/abi.rs`.
template <u64... ProbeId>
BRANCHSTAT_INLINE constexpr long long probe_key() {
  const u64 words[] = {ProbeId...};
  u64 hash = 0;
  for (const u64 word : words) hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15;
  return hash >> 1;
}

// A probe is then only a comment in the PTX, which the pass lowers.
template <u64... ProbeId>
BRANCHSTAT_INLINE void count(bool hit) {
  (void)BRANCHSTAT_SYMBOL<ProbeId...>;
  constexpr long long key = probe_key<ProbeId...>();
  asm volatile("// branchstat %0 %1" ::"n"(key), "r"(u32(hit)));
}

#else

template <u64... ProbeId>
BRANCHSTAT_INLINE void count([[maybe_unused]] bool hit) {
#if defined(__CUDA_ARCH__) && !defined(BRANCHSTAT_RESIDENT)
  count_in(counters<ProbeId...>, hit);
#endif
}

#endif

#else

template <u64... ProbeId>
inline void count(bool) {}

#endif

BRANCHSTAT_INLINE constexpr bool counting() {
#if defined(__CUDA_ARCH__) && !defined(BRANCHSTAT_OFF)
  return !__builtin_is_constant_evaluated();
#else
  return false;
#endif
}

#if defined(BRANCHSTAT_DIVERGENCE) && defined(__CUDA_ARCH__)
// A visit for the lanes that arrive together, and a hit if they go both ways.
template <u64... ProbeId>
BRANCHSTAT_INLINE void count_warp([[maybe_unused]] bool hit) {
#ifdef BRANCHSTAT_CPU
  cpu::WarpCounter<ProbeId...>::add(hit);
#elif defined(BRANCHSTAT_FOR_PASS)
  (void)BRANCHSTAT_SYMBOL<ProbeId...>;
#else
  const u32 visitors = __activemask(), hitters = __ballot_sync(visitors, hit);
  if (lane() == __ffs(visitors) - 1) count<ProbeId...>(hitters && hitters != visitors);
#endif
}
#endif

template <u64 Kind, u64... ProbeId>
BRANCHSTAT_INLINE constexpr bool probe(bool hit) {
#ifndef BRANCHSTAT_OFF
  if (counting()) count<Kind, ProbeId...>(hit);
#if defined(BRANCHSTAT_DIVERGENCE) && defined(__CUDA_ARCH__)
  if (counting() && Kind != event) count_warp<Kind | warps_role, ProbeId...>(hit);
#endif
#endif
  return hit;
}

}  // namespace branchstat

// Under a plain compiler there is nowhere to keep values, so they are just evaluated.
#if defined(BRANCHSTAT_WITNESSES) && defined(__CUDA_ARCH__) && !defined(BRANCHSTAT_OFF)
#include <branchstat/witness.cuh>
#else
namespace branchstat {
template <u64... ProbeId, class... Values>
BRANCHSTAT_INLINE constexpr bool witness(Values...) {
  return true;
}
}  // namespace branchstat
#endif

#define BRANCHSTAT_WORDS(name, first)                                             \
  ::branchstat::name_word(name, first), ::branchstat::name_word(name, first + 1), \
      ::branchstat::name_word(name, first + 2), ::branchstat::name_word(name, first + 3)

#define BRANCHSTAT_ID(kind, name)                                                      \
  ::branchstat::kind, ::branchstat::fnv1a(__FILE__), __LINE__, sizeof(name) - 1,       \
      BRANCHSTAT_WORDS(name, 0), BRANCHSTAT_WORDS(name, 4), BRANCHSTAT_WORDS(name, 8), \
      BRANCHSTAT_WORDS(name, 12)

// `? :` converts the condition as `if` would, explicit operators included.
#ifdef BRANCHSTAT_FOR_PASS
#define BRANCHSTAT_PROBE(kind, name, condition, ...)                                \
  (::branchstat::mark<BRANCHSTAT_ID(kind, "" name)>(                                \
      ::branchstat::probe<BRANCHSTAT_ID(kind, "" name)>((condition) ? true : false) \
          ? (::branchstat::counting() ? ::branchstat::list(__VA_ARGS__)             \
                                      : ::branchstat::Unlisted{true})               \
          : ::branchstat::Unlisted{false}))
#else
#define BRANCHSTAT_PROBE(kind, name, condition, ...)                                \
  (::branchstat::probe<BRANCHSTAT_ID(kind, "" name)>((condition) ? true : false) && \
   (!::branchstat::counting() ||                                                    \
    ::branchstat::witness<BRANCHSTAT_ID(kind, "" name)>(__VA_ARGS__)))
#endif

#define COUNT_IF(name, ...) BRANCHSTAT_PROBE(named, name, __VA_ARGS__)
#define COUNT_EVENT(name, ...) ((void)BRANCHSTAT_PROBE(event, name, true, __VA_ARGS__))

#endif  // BRANCHSTAT_CUH
