// Captures the values that a probe lists, for its first BRANCHSTAT_WITNESSES hits in a launch.
//
// Each probe that does so has a witness slot. The slot's id is that of its probe with
// `witness_role` added, then the limit and the types of its values. `crates/source` reads it.
#pragma once

// nvcc would warn of `if constexpr` in C++14, of values left unset, and of loops over no values.
#ifdef BRANCHSTAT_RESIDENT
#pragma nv_diagnostic push
#pragma nv_diag_suppress 2912, 549, 186
#endif

namespace branchstat {

constexpr u64 max_values = 16;

enum Type : u64 { real_type = 1, signed_type, unsigned_type };

// Floats are widened to double and integers to 64 bits, which loses nothing.
#define BRANCHSTAT_VALUE(Scalar, Wide, type)                \
  __device__ Int<type> type_of(Scalar);                     \
  __device__ __forceinline__ u64 bits_of(Scalar value) {    \
    const Wide wide = value;                                \
    u64 bits;                                               \
    memcpy(&bits, &wide, sizeof bits);                      \
    return bits;                                            \
  }

template <u64 kNumber>
struct Int {
  static constexpr u64 value = kNumber;
};

BRANCHSTAT_VALUE(float, double, real_type)
BRANCHSTAT_VALUE(double, double, real_type)
BRANCHSTAT_VALUE(int, long long, signed_type)
BRANCHSTAT_VALUE(long, long long, signed_type)
BRANCHSTAT_VALUE(long long, long long, signed_type)
BRANCHSTAT_VALUE(unsigned, u64, unsigned_type)
BRANCHSTAT_VALUE(unsigned long, u64, unsigned_type)
BRANCHSTAT_VALUE(unsigned long long, u64, unsigned_type)
#undef BRANCHSTAT_VALUE

// Small integers and enums become the integers that they stand for, and pointers their addresses.
template <class Scalar>
__device__ __forceinline__ auto as_number(Scalar value) {
  if constexpr (__is_enum(Scalar)) {
    return +static_cast<__underlying_type(Scalar)>(value);
  } else {
    static_assert(!__is_class(Scalar),
                  "a probe's values must be numbers; list the fields one by one");
    return +value;
  }
}
template <class Scalar>
__device__ __forceinline__ u64 as_number(Scalar* pointer) {
  return reinterpret_cast<u64>(pointer);
}

// Two bits for each value, the first lowest.
template <class... Numbers>
__device__ constexpr u64 types_of() {
  u64 types = 0;
  const u64 each[] = {decltype(type_of(Numbers()))::value..., 0};
  for (u64 at = 0; at < sizeof...(Numbers); ++at) types |= each[at] << 2 * at;
  return types;
}

#ifdef BRANCHSTAT_CPU

template <u64... SlotId, class... Numbers>
inline void capture(Numbers... numbers) {
  cpu::WitnessSlot<SlotId...>::capture(BRANCHSTAT_WITNESSES, bits_of(numbers)...);
}

#elif !defined(BRANCHSTAT_RESIDENT)

// The host reads it in `crates/device/src/gpu/slots.rs`.
struct WitnessBuffer {
  static constexpr u64 capacity = 2097151;
  u64 used, words[capacity];
};

// The host sets these, and `witness_slot` to the slot's number. The pass gives a kernel its
// launch's `capture_counts` with no help from the host.
__device__ WitnessBuffer* witness_buffer;
__device__ u64* capture_counts;
template <u64... SlotId>
__device__ u32 witness_slot;

// Each witness slot counts its own captures, so a flood at one never crowds out another.
__device__ __forceinline__ u32* count_of(u64* counts, u32 own) {
  __builtin_assume(__isGlobal(counts));
  return reinterpret_cast<u32*>(counts + own);
}

// Inlined, this would cost a kernel dearly even if it never ran: the compiler would hoist its sums
// into the common path, and stop unrolling the loops that had grown by it.
template <class... Numbers>
__device__ __noinline__ void append(u64* counts, u32 own, u32 layer, Numbers... numbers) {
  u32* const taken = count_of(counts, own);
  if (atomicInc(taken, ~0u) >= BRANCHSTAT_WITNESSES) return;

  constexpr u32 size = 3 + sizeof...(numbers);
  WitnessBuffer* const to = witness_buffer;
  __builtin_assume(__isGlobal(to));
  const u32 start = atomicAdd(reinterpret_cast<u32*>(&to->used), size);
  if (start > WitnessBuffer::capacity - size) return;

  // One word at a time, since the registers that this takes are lost to the whole kernel.
  volatile u64* word = to->words + start;
  *word++ = reinterpret_cast<u64>(taken);
  *word++ = blockIdx.x + gridDim.x * u64(blockIdx.y + gridDim.y * layer);
  *word++ = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  ((void)(*word++ = bits_of(numbers)), ...);
}

template <u64... SlotId, class... Numbers>
__device__ __forceinline__ void capture(Numbers... numbers) {
  // A flood reads a cached copy and goes on. The call would let the lanes of its warp drift apart.
  if (__ldca(count_of(capture_counts, witness_slot<SlotId...>)) >= BRANCHSTAT_WITNESSES) return;
  // Read here, because in a batch of runs the pass redirects it only in the kernel itself.
  u32 layer;
  asm volatile("mov.u32 %0, %%ctaid.z;" : "=r"(layer));
  append(capture_counts, witness_slot<SlotId...>, layer, numbers...);
}

#endif

// Automatic probes capture values only in a replay, since there are so many of them.
template <u64 Kind, u64 Values>
constexpr bool is_captured = BRANCHSTAT_WITNESSES > 0
#ifndef BRANCHSTAT_EVERY_SITE
                         && Values > 0 && Kind < branch
#endif
    ;

#ifndef BRANCHSTAT_FOR_PASS

template <u64 Kind, u64... ProbeId, class... Numbers>
__device__ __forceinline__ void capture_numbers([[maybe_unused]] Numbers... numbers) {
  static_assert(sizeof...(numbers) <= max_values, "a probe can list at most 16 values");
  if constexpr (is_captured<Kind, sizeof...(numbers)>)
    capture<Kind | witness_role, ProbeId..., BRANCHSTAT_WITNESSES, types_of<Numbers...>()>(
        numbers...);
}

template <u64... ProbeId, class... Values>
BRANCHSTAT_INLINE bool witness(Values... values) {
  capture_numbers<ProbeId...>(as_number(values)...);
  return true;
}

#else

// For the pass, a probe hands over its values whether it hits or not. Those of a miss are left unset.
// Unless they have side effects, the compiler then sees no branch, and optimises as if none were listed.
struct Unlisted {
  bool hit;
};

template <class... Numbers>
struct Listed {
  bool hit;
  // Not yet widened, since that would be done on every visit.
  struct Bits {
    u64 at[1 + sizeof...(Numbers)];
  } bits;

  __host__ __device__ constexpr Listed(Unlisted probe) : hit(probe.hit), bits(counting() ? unset() : Bits{}) {}
  __device__ Listed(bool hit, Numbers... numbers) : hit(hit), bits{{own_bits(numbers)...}} {}

  static __device__ __forceinline__ Bits unset() {
    Bits bits;
    return bits;
  }

  template <class Scalar>
  static __device__ __forceinline__ u64 own_bits(Scalar number) {
    u64 bits = 0;
    memcpy(&bits, &number, sizeof number);
    return bits;
  }

  // Moves the values to registers that the pass declares, and says which are the wide ones.
  template <long long Key, u32 Position = 0, u32 Wide = 0>
  __device__ __forceinline__ void mark() const {
    constexpr u32 sizes[] = {sizeof(Numbers)..., 0};
    if constexpr (sizes[Position] == 8) {
      asm volatile("mov.b64 %%wide_value%0, %1;" ::"n"(Position), "l"(bits.at[Position]));
      mark<Key, Position + 1, Wide | 1 << Position>();
    } else if constexpr (sizes[Position] == 4) {
      asm volatile("mov.b32 %%narrow_value%0, %1;" ::"n"(Position), "r"(u32(bits.at[Position])));
      mark<Key, Position + 1, Wide>();
    } else if constexpr (Position > 0) {
      asm volatile("// branchstat capture %0 %1 %2" ::"n"(Key), "n"(Wide), "r"(u32(hit)));
    }
  }
};

template <class... Values>
BRANCHSTAT_INLINE auto list(Values... values) {
  static_assert(sizeof...(values) <= max_values, "a probe can list at most 16 values");
  return Listed<decltype(as_number(values))...>(true, as_number(values)...);
}

// For values that have no side effects, as an automatic probe's operands.
template <class... Values>
BRANCHSTAT_INLINE auto list_if(bool hit, Values... values) {
  auto listed = list(values...);
  listed.hit = hit;
  return listed;
}

template <u64... SlotId>
__device__ constexpr long long slot_key() {
  (void)witness_slot<SlotId...>;
  return probe_key<SlotId...>();
}

// Values that are not captured are marked all the same, with a key that no witness slot has.
template <u64 Kind, u64... ProbeId, class... Numbers>
BRANCHSTAT_INLINE constexpr bool mark(const Listed<Numbers...>& listed) {
  if (!counting()) return listed.hit;
  if constexpr (is_captured<Kind, sizeof...(Numbers)>)
    listed.template mark<
        slot_key<Kind | witness_role, ProbeId..., BRANCHSTAT_WITNESSES, types_of<Numbers...>()>()>();
  else
    listed.template mark<0>();
  return listed.hit;
}

#endif

}  // namespace branchstat

#ifdef BRANCHSTAT_RESIDENT
#pragma nv_diagnostic pop
#endif
