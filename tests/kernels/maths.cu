// CUDA's maths API, in one thread with zero = 0. Inexact values are from mpmath at 60 digits, and
// special cases from CUDA's reference.
#include <branchstat.cuh>
#include <cmath>

#include "expect.cuh"

using namespace std;

static_assert(same_type<decltype(sqrt(1.f)), float> && same_type<decltype(sqrt(1)), double>);
static_assert(same_type<decltype(pow(1.f, 2)), double> && same_type<decltype(pow(2, 2)), double>);
static_assert(same_type<decltype(std::pow(1.f, 2)), double>);
static_assert(same_type<decltype(pow(1.f, 2.f)), float> && same_type<decltype(pow(1.f, 2l)), double>);
static_assert(same_type<decltype(ldexp(1, 2)), double> && same_type<decltype(ldexp(1.f, 2l)), float>);
static_assert(same_type<decltype(std::scalbn(1, 2)), double>);
static_assert(same_type<decltype(scalbln(1, 2)), double> && same_type<decltype(frexp(1, 0)), double>);
static_assert(same_type<decltype(remquo(1, 2.f, 0)), double>);
static_assert(same_type<decltype(pow(1.f, 2.)), double>);
static_assert(same_type<decltype(fmax(1.f, 2)), double>);
static_assert(same_type<uint64_t, unsigned long> && same_type<std::int8_t, signed char>);
static_assert(FLT_MAX == 3.40282347e38f && DBL_EPSILON == 2.220446049250313e-16);
static_assert(INT_MIN + INT_MAX == -1 && UINT64_MAX + 1 == 0 && INFINITY > FLT_MAX);

constexpr double inf = INFINITY, qnan = NAN;

__device__ void roots_and_angles(Opaque v) {
  NEAR(rsqrt(v(2.)), 0.7071067811865476);
  NEAR(rsqrt(v(3.f)), 0.577350259f);
  NEAR(rsqrt(v(1e-310)), 1.0000000000000016e+155);
  NEAR(rsqrtf(v(1e-40f)), 1.00000266e+20f);
  NEAR(rcbrt(v(-5.)), -0.5848035476425733);
  NEAR(rcbrt(v(5.f)), 0.584803522f);
  NEAR(rcbrtf(v(1e30f)), 1.00000001e-10f);
  NEAR(exp10(v(-2.5)), 0.0031622776601683794);
  NEAR(exp10(v(1.5f)), 31.622776f);
  NEAR(sinpi(v(0.1)), 0.30901699437494745);
  NEAR(sinpi(v(-0.7)), -0.8090169943749475);
  NEAR(sinpi(v(1000000.3)), 0.8090169944609356);
  NEAR(sinpi(v(0.999f)), 0.00314154709f);
  NEAR(sinpif(v(1.25f)), -0.707106769f);
  NEAR(cospi(v(0.4999999)), 3.14159265368008e-07);
  NEAR(cospi(v(-1.3)), -0.587785252292473);
  NEAR(cospi(v(0.6f)), -0.309017062f);
  NEAR(cospif(v(2.9f)), -0.9510566f);
  NEAR(j0(v(1.f)), 0.765197694f);
  NEAR(y1(v(1.f)), -0.781212807f);
  EXACT(rsqrtf(v(0.f)), INFINITY);
  EXACT(rsqrt(v(-0.)), -inf);
  EXACT(rsqrt(v(inf)), 0.);
  EXACT(rsqrtf(v(-1.f)), NAN);
  EXACT(rcbrt(v(-0.)), -inf);
  EXACT(rcbrtf(v(-INFINITY)), -0.f);
  EXACT(sinpi(v(-0.)), -0.);
  EXACT(sinpi(v(inf)), qnan);
  EXACT(cospif(v(NAN)), NAN);
  EXACT(cospi(v(1e300)), 1.);
  EXACT(cospi(v(4503599627370497.)), -1.);
  EXPECT(sinpi(v(3.)) == 0);
  EXPECT(cospif(v(1.5f)) == 0);

  float sine, cosine;
  sincos(v(1.f), &sine, &cosine);
  NEAR(sine, 0.841470985f);
  NEAR(cosine, 0.540302306f);
  sincospi(v(-0.5f), &sine, &cosine);
  EXPECT(sine == -1 && cosine == 0);
}

__device__ void error_functions(Opaque v) {
  NEAR(erfinv(v(1e-300)), 8.86226925452758e-301);
  NEAR(erfinv(v(0.001)), 0.0008862271574665521);
  NEAR(erfinv(v(0.5)), 0.4769362762044699);
  NEAR(erfinv(v(-0.75)), -0.8134198475976185);
  NEAR(erfinv(v(0.9999999999999999)), 5.8635847487551676);
  NEAR(erfinv(v(0.3f)), 0.272462726f);
  NEAR(erfinvf(v(-0.99999994f)), -3.8325069f);
  NEAR(erfcinv(v(1e-300)), 26.209469960516124);
  NEAR(erfcinv(v(1e-20)), 6.601580622355143);
  NEAR(erfcinv(v(0.4)), 0.5951160814499948);
  NEAR(erfcinv(v(1.2)), -0.17914345462129164);
  NEAR(erfcinv(v(1.999)), -2.3267537655135464);
  NEAR(erfcinv(v(0.01f)), 1.82138634f);
  NEAR(erfcinvf(v(1e-37f)), 9.07807446f);
  NEAR(erfcx(v(-26.1)), 1.4020839342379247e+296);
  NEAR(erfcx(v(-1.)), 5.008980080762283);
  NEAR(erfcx(v(0.5)), 0.6156903441929259);
  NEAR(erfcx(v(25.9)), 0.021767181150738214);
  NEAR(erfcx(v(26.1)), 0.021600627726346206);
  NEAR(erfcx(v(1e200)), 5.641895835477563e-201);
  NEAR(erfcx(v(3.f)), 0.179001153f);
  NEAR(erfcxf(v(-9.f)), 3.01219472e+35f);
  NEAR(erfcxf(v(1e20f)), 5.64189563e-21f);
  NEAR(normcdf(v(-37.3)), 8.205494844930773e-305);
  NEAR(normcdf(v(-5.1)), 1.6982674071476014e-07);
  NEAR(normcdf(v(0.3)), 0.6179114221889527);
  NEAR(normcdf(v(6.)), 0.9999999990134123);
  NEAR(normcdf(v(-1.f)), 0.158655256f);
  NEAR(normcdff(v(-12.5f)), 3.73256442e-36f);
  NEAR(normcdfinv(v(1e-300)), -37.0470962993612);
  NEAR(normcdfinv(v(0.025)), -1.9599639845400543);
  NEAR(normcdfinv(v(0.6)), 0.2533471031357997);
  NEAR(normcdfinv(v(0.975f)), 1.95996439f);
  NEAR(normcdfinvf(v(1e-30f)), -11.4640245f);
  EXACT(erfinv(v(-0.)), -0.);
  EXACT(erfinv(v(1.)), inf);
  EXACT(erfinvf(v(-1.f)), -INFINITY);
  EXACT(erfinv(v(1.5)), qnan);
  EXACT(erfinvf(v(NAN)), NAN);
  EXACT(erfcinv(v(0.)), inf);
  EXACT(erfcinvf(v(2.f)), -INFINITY);
  EXACT(erfcinv(v(-0.1)), qnan);
  EXACT(erfcinvf(v(2.1f)), NAN);
  EXACT(erfcx(v(inf)), 0.);
  EXACT(erfcx(v(-inf)), inf);
  EXACT(erfcx(v(-26.9)), inf);
  EXACT(erfcxf(v(-10.f)), INFINITY);
  EXACT(erfcx(v(qnan)), qnan);
  EXACT(normcdf(v(-inf)), 0.);
  EXACT(normcdff(v(INFINITY)), 1.f);
  EXACT(normcdf(v(qnan)), qnan);
  EXACT(normcdfinv(v(0.)), -inf);
  EXACT(normcdfinvf(v(1.f)), INFINITY);
  EXACT(normcdfinv(v(1.1)), qnan);
  EXPECT(normcdfinv(v(0.5)) == 0);
}

__device__ void bessel_functions(Opaque v) {
  NEAR(cyl_bessel_i0(v(0.5)), 1.0634833707413236);
  NEAR(cyl_bessel_i0(v(-24.)), 2168619088.2413764);
  NEAR(cyl_bessel_i0(v(26.)), 15388976705.66081);
  NEAR(cyl_bessel_i0(v(700.)), 1.5295933476718737e+302);
  NEAR(cyl_bessel_i0(v(2.f)), 2.27958536f);
  NEAR(cyl_bessel_i0f(v(80.f)), 2.47517848e+33f);
  NEAR(cyl_bessel_i1(v(1e-200)), 5e-201);
  NEAR(cyl_bessel_i1(v(-24.)), -2122947893.2873137);
  NEAR(cyl_bessel_i1(v(26.)), 15090072642.341644);
  NEAR(cyl_bessel_i1(v(700.)), 1.5285003902339006e+302);
  NEAR(cyl_bessel_i1(v(-2.f)), -1.59063685f);
  NEAR(cyl_bessel_i1f(v(80.f)), 2.4596595e+33f);
  EXACT(cyl_bessel_i0(v(0.)), 1.);
  EXACT(cyl_bessel_i0(v(800.)), inf);
  EXACT(cyl_bessel_i1(v(-0.)), -0.);
  EXACT(cyl_bessel_i1f(v(NAN)), NAN);
}

__device__ void norms(Opaque v) {
  NEAR(norm3d(v(1e300), v(2e300), v(-2e300)), 3e+300);
  NEAR(norm3df(v(1e-30f), v(2e-30f), v(3e-30f)), 3.74165758e-30f);
  NEAR(norm4d(v(1e-300), v(0.), v(0.), v(1e-300)), 1.414213562373095e-300);
  NEAR(norm4df(v(1e30f), v(1e30f), v(1.f), v(1e30f)), 1.73205084e+30f);
  NEAR(rnorm3d(v(1.), v(2.), v(3.)), 0.2672612419124244);
  NEAR(rnorm3df(v(1e30f), v(1e30f), v(1e30f)), 5.77350257e-31f);
  NEAR(rnorm4d(v(1e200), v(1e200), v(1.), v(1.)), 7.071067811865475e-201);
  NEAR(rnorm4df(v(1.f), v(2.f), v(3.f), v(4.f)), 0.182574183f);
  NEAR(rhypot(v(3e-200), v(4e-200)), 2e+199);
  NEAR(rhypotf(v(3e30f), v(4e30f)), 1.99999996e-31f);
  EXACT(norm3d(v(qnan), v(-inf), v(1.)), inf);
  EXACT(norm3df(v(NAN), v(1.f), v(1.f)), NAN);
  EXACT(rnorm3d(v(0.), v(0.), v(0.)), inf);
  EXACT(rhypotf(v(INFINITY), v(NAN)), 0.f);

  const float floats[] = {v(1.f), 1, 1, 2, 3};
  const double doubles[] = {v(1.), 1, 1, 2, 3};
  NEAR(normf(5, floats), 4.f);
  NEAR(rnormf(5, floats), 0.25f);
  NEAR(norm(5, doubles), 4.);
  NEAR(rnorm(5, doubles), 0.25);
}

__device__ void minima_and_maxima(Opaque v) {
  EXACT(min(v(-1), v(2)), -1);
  EXACT(min(v(-1), v(2u)), 2u);
  EXACT(max(v(2u), v(-1)), UINT_MAX);
  EXACT(max(v(-1l), v(2ul)), ULONG_MAX);
  EXACT(min(v(-1ll), v(2ll)), -1ll);
  EXACT(min(v(2ull), v(-1ll)), 2ull);
  EXACT(min(v(1.f), v(2.)), 1.);
  EXACT(max(v(1.), v(2.f)), 2.);
  EXACT(min(v(NAN), v(1.f)), 1.f);
  EXACT(min(v(1.f), v(NAN)), 1.f);
  EXACT(max(v(qnan), v(-1.)), -1.);
  EXACT(max(v(-1.), v(qnan)), -1.);
  EXACT(max(v(NAN), v(NAN)), NAN);
  EXACT(fminf(v(0.f), v(-0.f)), -0.f);
  EXACT(fminf(v(-0.f), v(0.f)), -0.f);
  EXACT(fmax(v(0.f), v(-0.f)), 0.f);
  EXACT(fmax(v(-0.f), v(0.f)), 0.f);
  EXACT(umin(v(-1), v(2)), 2u);
  EXACT(umax(v(-1), v(2)), UINT_MAX);
  EXACT(llmin(v(-1), v(2)), -1ll);
  EXACT(llmax(v(-1), v(2)), 2ll);
  EXACT(ullmin(v(-1), v(2)), 2ull);
  EXACT(ullmax(v(-1), v(2)), ULLONG_MAX);
}

__device__ void standard_names(Opaque v) {
  EXACT(abs(v(-1.5f)), 1.5f);
  EXACT(abs(v(-5000000000ll)), 5000000000ll);
  EXACT(std::abs(v(-2)), 2);
// NVRTC 12.0 declares this overload and does not define it.
#if !defined(__CUDACC_RTC__) || __CUDACC_VER_MAJOR__ > 12
  EXACT(pow(v(-2.f), v(3)), -8.);
#endif
  EXACT(sqrt(v(9)), 3.);
  EXACT(fdividef(v(1.f), v(4.f)), 0.25f);
  EXPECT(isnan(v(NAN)) && !std::isnan(v(1.)));
  EXPECT(isinf(v(-inf)) && !isfinite(v(INFINITY)));
  EXPECT(isnormal(v(FLT_MIN)) && fpclassify(v(1e-310)) == FP_SUBNORMAL);
  NEAR(acos(v(-1.)), M_PI);
}

__global__ void check(int zero) {
  Opaque v{zero};
  roots_and_angles(v);
  error_functions(v);
  bessel_functions(v);
  norms(v);
  minima_and_maxima(v);
  standard_names(v);
}
