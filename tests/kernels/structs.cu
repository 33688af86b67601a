// Structs as arguments, and variables that the host reads and writes.
#include <branchstat.cuh>

struct Grid {
  char tag;
  float3 origin;
  double spacing;
};

template <class Real>
struct Arrays {
  const Real* __restrict__ input;
  Real* output;
};

struct State : Arrays<float> {
  __device__ State() {}
  __device__ float at(int i) const { return input[i] * grid.spacing + grid.origin.z; }

  Grid grid;
  short shifts[2];
  int* optional;
};

__global__ void advance(const State state) {
  const int i = threadIdx.x;
  state.output[i] += state.at(i) + state.shifts[i % 2] + state.grid.tag;
  COUNT_IF("absent", state.optional == nullptr);
}

class Secret {
  int value;

 public:
  __device__ int get() const { return value; }
};

union Either {
  int whole;
  float real;
};

__global__ void reveal(Secret secret, Either either, int* out) { *out = secret.get() + either.whole; }

struct Wall {
  int side;
  float height;
};

struct Tally {
  unsigned long long launches;
  float total;
};

__constant__ float weights[4];
__constant__ Wall walls[3];
__constant__ Arrays<int> arrays;
__device__ const int primes[] = {2, 3, 5};
namespace tuning {
static __constant__ int gain = 1;
}

template <int Times>
__global__ void weigh(float* out) {
  out[threadIdx.x] = Times * tuning::gain * weights[threadIdx.x] + walls[1].height;
}

__global__ void copy_through_constant() { arrays.output[threadIdx.x] += arrays.input[threadIdx.x]; }

__device__ Tally tally;

template <class T>
__global__ void add_to_tally(T amount) {
  tally.launches += 1;
  tally.total += amount;
}
