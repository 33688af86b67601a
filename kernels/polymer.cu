// The bending energy of stiff polymer chains. An ordinary CUDA program with no probes, and with one
// mistake, which `notebooks/04_finding_a_nan.ipynb` finds.
//
//   nvcc polymer.cu -o polymer && ./polymer 0.01
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <vector>

const int kBeads = 64;

struct Model {
  float wobble;      // The standard deviation of each of a joint's two angles, in radians.
  float max_energy;  // Keeps one kinked joint from swamping the average.
};

struct Chains {
  float3* beads;
  float* energy;  // The mean over each chain's joints, in units of kT.
  int count;
};

__constant__ Model model;

__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator*(float s, float3 a) { return {s * a.x, s * a.y, s * a.z}; }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float length(float3 a) { return sqrtf(dot(a, a)); }

__device__ float uniform(uint64_t& state) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return ((state >> 40) + 1) * 0x1p-24f;
}

__device__ float normal(uint64_t& state) {
  const float radius = sqrtf(-2 * logf(uniform(state)));
  return radius * cospif(2 * uniform(state));
}

__device__ float3 normal3(uint64_t& state) {
  return make_float3(normal(state), normal(state), normal(state));
}

__global__ void grow(Chains chains, uint64_t seed) {
  const int chain = blockIdx.x * blockDim.x + threadIdx.x;
  if (chain >= chains.count) return;

  uint64_t state = (seed + chain) * 0x9e3779b97f4a7c15u;
  state ^= state >> 29;
  float3 position = {0, 0, 0}, heading = normal3(state);
  for (int bead = 0; bead < kBeads; ++bead) {
    chains.beads[bead * chains.count + chain] = position;
    heading = 1 / length(heading) * heading;
    position = position + heading;
    heading = heading + model.wobble * normal3(state);
  }
}

__device__ float joint_energy(float3 before, float3 at, float3 after) {
  const float3 in = at + -1 * before, out = after + -1 * at;
  if (dot(in, in) == 0 || dot(out, out) == 0) return model.max_energy;

  const float cosine = dot(in, out) / (length(in) * length(out));
  const float bend = acosf(cosine) / model.wobble;
  return fminf(bend * bend / 2, model.max_energy);
}

__global__ void measure(Chains chains) {
  const int chain = blockIdx.x * blockDim.x + threadIdx.x;
  if (chain >= chains.count) return;

  const float3* beads = chains.beads + chain;
  const int stride = chains.count;
  float total = 0;
  for (int joint = 1; joint < kBeads - 1; ++joint)
    total += joint_energy(beads[(joint - 1) * stride], beads[joint * stride],
                          beads[(joint + 1) * stride]);
  chains.energy[chain] = total / (kBeads - 2);
}

int main(int argc, char** argv) {
  const Model chosen = {argc > 1 ? std::strtof(argv[1], nullptr) : 0.1f, 1e4f};
  Chains chains = {nullptr, nullptr, 4096};
  cudaMemcpyToSymbol(model, &chosen, sizeof chosen);
  cudaMalloc(&chains.beads, chains.count * kBeads * sizeof(float3));
  cudaMalloc(&chains.energy, chains.count * sizeof(float));

  grow<<<chains.count / 128, 128>>>(chains, 1);
  measure<<<chains.count / 128, 128>>>(chains);

  std::vector<float> energy(chains.count);
  if (cudaMemcpy(energy.data(), chains.energy, chains.count * sizeof(float), cudaMemcpyDefault)) {
    std::cerr << cudaGetErrorString(cudaGetLastError()) << '\n';
    return 1;
  }
  std::cout << std::accumulate(energy.begin(), energy.end(), 0.0) / chains.count << " kT\n";
}
