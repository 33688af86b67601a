// The steps from random bits to a distribution that all of cuRAND's generators share.
#pragma once

#include "maths.h"

namespace branchstat::cpu {

// In (0, 1].
inline float unit_float(unsigned bits) { return float(bits) * 0x1p-32f + 0x1p-33f; }

template <class Real>
inline Real log_normal(Real normal, Real mean, Real deviation) {
  return exp(fma(deviation, normal, mean));
}

}  // namespace branchstat::cpu
