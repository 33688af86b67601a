// Tells apart the calls by which threads came to one place, so that lanes meet only those that came
// the same way. `cpu/call_path.rs` turns return addresses into positions in the source.
#pragma once

#include "scheduler.h"

namespace branchstat::cpu {

// Each path is kept whole, so a recursion takes memory by the square of its depth.
constexpr unsigned long max_call_depth = 2048;
constexpr const char* too_deep =
    "it is over 2,048 calls deep, and the CPU cannot follow a warp that far for `__activemask`, a "
    "store to a `volatile` array, or divergence";

// The path of the running thread. Equal paths have one address.
[[gnu::noinline]] inline const CallPath* call_path() {
  struct Frame {
    const Frame* caller;
    unsigned long return_address;
  };
  // A fiber's first frame has no caller, and nothing to return to.
  const auto* const innermost = static_cast<const Frame*>(__builtin_frame_address(0));
  unsigned long hash = 0, depth = 0;
  for (const Frame* frame = innermost; frame->caller; frame = frame->caller) {
    if (++depth > max_call_depth) fault(too_deep);
    hash = (hash ^ hash >> 29 ^ frame->return_address) * 0x9e3779b97f4a7c15;
  }

  static thread_local struct {
    unsigned long hash;
    const CallPath* path;
  } recent[1024];
  auto& known = recent[hash >> 54];
  if (known.hash != hash) {
    const BlockJob& job = *scheduler().job;
    known = {hash, job.find_call_path(job.call_paths, innermost)};
  }
  return known.path;
}

}  // namespace branchstat::cpu
