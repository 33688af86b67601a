// Wherever CUDA evaluates from the left, so must the CPU. A hit means that it did not.
#include <branchstat.cuh>

struct Pair {
  int a, b;
  __device__ Pair(int a, int b) : a(a), b(b) {}
};

struct Counter {
  int last;
  __device__ int operator()(int step) { return last += step; }
};

__device__ int next(Counter& counter) { return counter(1); }
__device__ Pair twice(int value) { return Pair(value, value); }
__device__ Pair operator-(Pair left, Pair right) { return Pair(left.a - right.a, 0); }
__device__ int difference(int a, int b) { return a - b; }

struct Holder {
  Pair pair;
  __device__ Holder(Counter& counter) : pair(next(counter), next(counter)) {}
};

#define NEXT_TWO(counter) Pair(next(counter), next(counter))
#define PAIR(a, b) Pair(a, b)

__global__ void order() {
  Counter counter = {0};
  Pair declared(next(counter), next(counter));
  COUNT_IF("constructor", declared.a > declared.b);
  const Holder holder(counter);
  COUNT_IF("member", holder.pair.a > holder.pair.b);
  const Pair* made = new Pair(next(counter), next(counter));
  COUNT_IF("new", made->a > made->b);
  delete made;
  const Pair in_macro = NEXT_TWO(counter), of_macro = PAIR(next(counter), next(counter));
  COUNT_IF("in a macro", in_macro.a > in_macro.b);
  COUNT_IF("of a macro", of_macro.a > of_macro.b);
  COUNT_IF("operator", (twice(next(counter)) - twice(next(counter))).a != -1);
  COUNT_IF("function object", difference(counter(1), counter(1)) != -1);
  COUNT_IF("read, then changed", difference(counter.last, next(counter)) != -1);
  COUNT_IF("changed, then read", difference(next(counter), counter.last) != 0);
}
