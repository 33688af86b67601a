// The instructions of inline PTX that `cpu/ptx.rs` turns into calls.
#pragma once

#include "intrinsics.h"
#include "minmax.h"
#include "threads.h"

namespace branchstat::cpu::ptx {

inline unsigned laneid() { return lane(); }
inline unsigned lanemask_eq() { return 1u << lane(); }
inline unsigned lanemask_lt() { return lanemask_eq() - 1; }
inline unsigned lanemask_le() { return lanemask_lt() | lanemask_eq(); }
inline unsigned lanemask_gt() { return ~lanemask_le(); }
inline unsigned lanemask_ge() { return ~lanemask_lt(); }
inline unsigned clock() { return ::clock64(); }
inline unsigned long long clock64() { return ::clock64(); }
inline unsigned long long globaltimer() { return ::clock64(); }

inline unsigned mov_u32(unsigned value) { return value; }
inline unsigned long long mov_u64(unsigned long long value) { return value; }

// The highest set bit, or all ones.
inline unsigned bfind_u32(unsigned value) { return 31 - __clz(value); }

// Only the low byte of a field's start and length counts, and the field ends with the word.
inline unsigned field(unsigned start, unsigned length) {
  return ((1ull << min(length & 255, 32u)) - 1) << min(start & 255, 32u);
}
inline unsigned bfe_u32(unsigned value, unsigned start, unsigned length) {
  return (value & field(start, length)) >> start % 32;
}
inline unsigned bfi_b32(unsigned part, unsigned value, unsigned start, unsigned length) {
  return (value & ~field(start, length)) | (part << start % 32 & field(start, length));
}

}  // namespace branchstat::cpu::ptx
