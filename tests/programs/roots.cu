extern "C" __global__ void roots(float* out) {
  const float x = threadIdx.x - 3.f;
  out[threadIdx.x] = sqrtf(x);
}
