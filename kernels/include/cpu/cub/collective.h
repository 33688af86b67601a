// What CUB's algorithms share: who takes part, and the usual operators.
#pragma once

#include <team.h>

#define CUB_VERSION 200001

namespace cub {

struct NullType {};

template <class Key, class Value>
struct KeyValuePair {
  Key key;
  Value value;

  KeyValuePair() = default;
  KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
};

#define BRANCHSTAT_OPERATOR(name, result)                      \
  struct name {                                                \
    template <class First, class Second>                       \
    auto operator()(const First& a, const Second& b) const {   \
      return result;                                           \
    }                                                          \
  };
BRANCHSTAT_OPERATOR(Sum, a + b)
BRANCHSTAT_OPERATOR(Min, b < a ? b : a)
BRANCHSTAT_OPERATOR(Max, b > a ? b : a)
BRANCHSTAT_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
BRANCHSTAT_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef BRANCHSTAT_OPERATOR

}  // namespace cub

namespace branchstat::cpu {

template <bool is_block, int threads>
struct Collective {
  struct TempStorage {};

  Collective() = default;
  Collective(TempStorage&) {}

 protected:
  static Team team() { return is_block ? Team{0, threads, true} : Team::tile(threads); }
};

}  // namespace branchstat::cpu
