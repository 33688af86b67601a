// launches HOW: launches its kernels in one of the ways that must stay exact.
#include <cooperative_groups.h>

#include <branchstat.cuh>
#include <branchstat/marks.h>
#include <string>
#include <thread>

// Hits in the first `lanes` threads of each block, after a wait of so many cycles.
__global__ void low(unsigned lanes, long long cycles = 0) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
  COUNT_IF("low", threadIdx.x < lanes, threadIdx.x * 0.5f);
}

// So many counters that a small grid uses fewer stripes than a large one.
#define ONE(tens, k) COUNT_IF("wide " #tens #k, int(threadIdx.x) < 10 * tens + k);
#define DECADE(t) ONE(t, 0) ONE(t, 1) ONE(t, 2) ONE(t, 3) ONE(t, 4) ONE(t, 5) ONE(t, 6) ONE(t, 7) ONE(t, 8) ONE(t, 9)
__global__ void wide() { DECADE(0) DECADE(1) DECADE(2) DECADE(3) }

__global__ void together() {
  cooperative_groups::this_grid().sync();
  COUNT_IF("leader", threadIdx.x == 0);
}

// Recursion leaves it the portable probe, in a slot that both its callers share.
__device__ __noinline__ int fibonacci(int n) {
  return COUNT_IF("leaf", n < 2, n) ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
template <int N>
__global__ void recurse(int* out) {
  const int value = fibonacci(N + threadIdx.x);
  if (out) *out = value;
}

#ifdef __CUDACC_RDC__
__global__ void parent() { low<<<2, 32>>>(threadIdx.x + 1); }
#endif

cudaStream_t new_stream() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

void launch_in_two_steps(cudaGraph_t graph) {
  cudaGraphExec_t ready;
  cudaGraphInstantiate(&ready, graph);
  const cudaStream_t stream = new_stream();
  cudaGraphLaunch(ready, stream), cudaGraphLaunch(ready, stream);
  branchstat::next_step();
  cudaGraphLaunch(ready, stream);
}

int main(int, char** argv) {
  const std::string how = argv[1];
  const long long slowly = 2000000;
  cudaGraph_t graph;
  if (how == "captured") {
    const cudaStream_t stream = new_stream();
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    low<<<dim3(2, 3, 5), dim3(16, 2), 0, stream>>>(3);
    cudaStreamEndCapture(stream, &graph);
    launch_in_two_steps(graph);
  } else if (how == "wide") {
    for (unsigned blocks : {3, 300, 5000, 300}) wide<<<blocks, 64>>>(), branchstat::next_step();
  } else if (how == "built") {
    unsigned lanes = 3;
    long long cycles = 0;
    void* arguments[] = {&lanes, &cycles};
    const cudaKernelNodeParams kernel = {reinterpret_cast<void*>(low), 1, 32, 0, arguments, nullptr};
    cudaGraphNode_t node;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel);
    launch_in_two_steps(graph);
  } else if (how == "streams") {
    // Each fast launch would overtake the slow one of the step before.
    const cudaStream_t a = new_stream(), b = new_stream();
    low<<<1, 32, 0, a>>>(1, slowly), branchstat::next_step();
    low<<<1, 32, 0, b>>>(2), low<<<1, 32, 0, a>>>(4, slowly), cudaStreamDestroy(a), branchstat::next_step();
    std::thread([=] { low<<<1, 32, 0, cudaStreamPerThread>>>(8, slowly); }).join();
    branchstat::next_step();
    low<<<1, 32>>>(16);
  } else if (how == "cooperative") {
    cudaLaunchCooperativeKernel(reinterpret_cast<void*>(together), 4, 64, nullptr);
  } else if (how == "shared") {
    for (int turn = 0; turn < 2; ++turn) recurse<3><<<1, 1>>>(nullptr), recurse<4><<<1, 1>>>(nullptr);
  } else if (how == "many_steps") {
    for (int step = 0; step < 100000; ++step) low<<<1, 32>>>(step % 33), branchstat::next_step();
#ifdef __CUDACC_RDC__
  } else if (how == "nested") {
    parent<<<1, 3>>>();
#endif
  } else {
    return 2;
  }
  return cudaGetLastError();
}
