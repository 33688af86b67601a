// cuRAND's Sobol generators. With these directions the sequence is van der Corput's, in Gray-code order.
#include <curand_kernel.h>

#include "expect.cuh"

__global__ void check(int zero) {
  curandDirectionVectors32_t narrow;
  curandDirectionVectors64_t wide;
  for (int bit = 0; bit < 32; ++bit) narrow[bit] = 1u << (31 - bit);
  for (int bit = 0; bit < 64; ++bit) wide[bit] = 1ull << (63 - bit);

  curandStateSobol32_t plain;
  curand_init(narrow, zero, &plain);
  const unsigned eighths[] = {0, 4, 6, 2, 3, 7, 5, 1};
  for (unsigned eighth : eighths) EXACT(curand(&plain), eighth << 29);
  curand_init(narrow, zero + 1, &plain);
  NEAR(curand_uniform(&plain), 0.5f);
  WITHIN(curand_normal(&plain), 0.6744897502, 1e-5);
  WITHIN(curand_normal_double(&plain), -0.6744897502, 1e-8);
  skipahead(2u, &plain);
  WITHIN(curand_uniform_double(&plain), 0.625, 1e-9);
  WITHIN(curand_log_normal(&plain, 1.f, 2.f), exp(1 - 2 * 1.1503493804), 1e-5);

  curandStateScrambledSobol32_t scrambled;
  curand_init(narrow, 0xf0000001u, zero + 2, &scrambled);
  EXACT(curand(&scrambled), 0x30000001u);

  curandStateSobol64_t long_plain;
  curand_init(wide, 1ull << 40, &long_plain);
  EXACT(curand(&long_plain), 3ull << 23);
  curandStateScrambledSobol64_t long_scrambled;
  curand_init(wide, 1ull << 62, 1ull, &long_scrambled);
  NEAR(curand_uniform_double(&long_scrambled), 0.75);
  NEAR(curand_uniform(&long_scrambled), 0.5f);
  EXACT(curand(&long_scrambled), 0ull);
  WITHIN(curand_normal_double(&long_scrambled), -1.1503493804, 1e-9);

  EXPECT(sizeof plain == 140 && sizeof scrambled == 140 && sizeof long_plain == 536);
}
