// A 16-bit real type, its pair, and their conversions. It is included once for each format, with:
//
//   BRANCHSTAT_FORMAT              a NarrowFormat
//   BRANCHSTAT_ONE, _TWO           the two types, and with _RAW their plain forms
//   BRANCHSTAT_NAME(before, after) a name with the format's in the middle
//   BRANCHSTAT_CONVERTS            whether the user has left implicit conversions on

struct alignas(2) BRANCHSTAT_ONE_RAW {
  unsigned short x;
};
struct alignas(4) BRANCHSTAT_TWO_RAW {
  unsigned short x, y;
};

struct alignas(2) BRANCHSTAT_ONE {
  BRANCHSTAT_ONE() = default;
  constexpr BRANCHSTAT_ONE(const BRANCHSTAT_ONE_RAW& raw) : __x(raw.x) {}
  operator BRANCHSTAT_ONE_RAW() const { return {__x}; }
  operator BRANCHSTAT_ONE_RAW() const volatile { return {__x}; }
  // A template, so that it yields to the ordinary assignment.
  template <class = void>
  void operator=(const BRANCHSTAT_ONE& other) volatile {
    __x = other.__x;
  }

#if BRANCHSTAT_CONVERTS
  BRANCHSTAT_ONE(float x) : __x(BRANCHSTAT_FORMAT::encode(x)) {}
  BRANCHSTAT_ONE(double x) : __x(BRANCHSTAT_FORMAT::encode(x)) {}
  operator float() const { return BRANCHSTAT_FORMAT::decode(__x); }
  operator bool() const { return __x & 0x7fff; }
#define BRANCHSTAT_TO(Integer)                                                                   \
  operator Integer() const {                                                                     \
    return branchstat::cpu::narrow_to_integer<Integer>(BRANCHSTAT_FORMAT::decode(__x),           \
                                                       branchstat::cpu::Rounding::rz);           \
  }
#define BRANCHSTAT_FROM(Integer) \
  BRANCHSTAT_ONE(Integer x) : BRANCHSTAT_ONE(branchstat::cpu::sticky_integer(x)) {}
#define BRANCHSTAT_SIGNS(T) \
  BRANCHSTAT_TO(T) BRANCHSTAT_TO(unsigned T) BRANCHSTAT_FROM(T) BRANCHSTAT_FROM(unsigned T)
  BRANCHSTAT_TO(char)
  BRANCHSTAT_TO(signed char)
  BRANCHSTAT_TO(unsigned char)
  BRANCHSTAT_SIGNS(short)
  BRANCHSTAT_SIGNS(int)
  BRANCHSTAT_SIGNS(long)
  BRANCHSTAT_SIGNS(long long)
#undef BRANCHSTAT_SIGNS
#undef BRANCHSTAT_FROM
#undef BRANCHSTAT_TO
#endif

 protected:
  unsigned short __x;
};

struct alignas(4) BRANCHSTAT_TWO {
  BRANCHSTAT_ONE x, y;

  BRANCHSTAT_TWO() = default;
  constexpr BRANCHSTAT_TWO(const BRANCHSTAT_ONE& x, const BRANCHSTAT_ONE& y) : x(x), y(y) {}
  BRANCHSTAT_TWO(const BRANCHSTAT_TWO_RAW& raw)
      : x(BRANCHSTAT_ONE_RAW{raw.x}), y(BRANCHSTAT_ONE_RAW{raw.y}) {}
  operator BRANCHSTAT_TWO_RAW() const {
    return branchstat::cpu::same_bits<BRANCHSTAT_TWO_RAW>(*this);
  }
};

#define BRANCHSTAT_BITS(name, Integer)                          \
  inline Integer BRANCHSTAT_NAME(__, _as_##name)(BRANCHSTAT_ONE a) {   \
    return branchstat::cpu::same_bits<Integer>(a);              \
  }                                                             \
  inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__##name##_as_, )(Integer a) { \
    return BRANCHSTAT_ONE_RAW{(unsigned short)a};               \
  }
BRANCHSTAT_BITS(short, short)
BRANCHSTAT_BITS(ushort, unsigned short)
#undef BRANCHSTAT_BITS

// The functions of each format go through these two.
#define BRANCHSTAT_WIDE(a) BRANCHSTAT_FORMAT::decode(branchstat::cpu::same_bits<unsigned short>(a))
#define BRANCHSTAT_NARROW(...) BRANCHSTAT_ONE(BRANCHSTAT_ONE_RAW{BRANCHSTAT_FORMAT::encode(__VA_ARGS__)})

#define BRANCHSTAT_INTEGER(name, Integer, mode)                                                   \
  inline Integer BRANCHSTAT_NAME(__, 2##name##_##mode)(BRANCHSTAT_ONE a) {                        \
    return branchstat::cpu::narrow_to_integer<Integer>(BRANCHSTAT_WIDE(a),                        \
                                                       branchstat::cpu::Rounding::mode);          \
  }                                                                                               \
  inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__##name##2, _##mode)(Integer a) {                        \
    return BRANCHSTAT_NARROW(branchstat::cpu::sticky_integer(a), branchstat::cpu::Rounding::mode); \
  }
#define BRANCHSTAT_MODE(mode)                                         \
  inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__float2, _##mode)(float a) { \
    return BRANCHSTAT_NARROW(a, branchstat::cpu::Rounding::mode);     \
  }                                                                   \
  BRANCHSTAT_INTEGER(short, short, mode)                              \
  BRANCHSTAT_INTEGER(ushort, unsigned short, mode)                    \
  BRANCHSTAT_INTEGER(int, int, mode)                                  \
  BRANCHSTAT_INTEGER(uint, unsigned, mode)                            \
  BRANCHSTAT_INTEGER(ll, long long, mode)                             \
  BRANCHSTAT_INTEGER(ull, unsigned long long, mode)
BRANCHSTAT_MODE(rn)
BRANCHSTAT_MODE(rz)
BRANCHSTAT_MODE(ru)
BRANCHSTAT_MODE(rd)
BRANCHSTAT_INTEGER(char, signed char, rz)
BRANCHSTAT_INTEGER(uchar, unsigned char, rz)
#undef BRANCHSTAT_MODE
#undef BRANCHSTAT_INTEGER

inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__float2, )(float a) { return BRANCHSTAT_NARROW(a); }
inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__double2, )(double a) { return BRANCHSTAT_NARROW(a); }
inline float BRANCHSTAT_NAME(__, 2float)(BRANCHSTAT_ONE a) { return BRANCHSTAT_WIDE(a); }

inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__low2, )(BRANCHSTAT_TWO a) { return a.x; }
inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__high2, )(BRANCHSTAT_TWO a) { return a.y; }
inline float __low2float(BRANCHSTAT_TWO a) { return BRANCHSTAT_WIDE(a.x); }
inline float __high2float(BRANCHSTAT_TWO a) { return BRANCHSTAT_WIDE(a.y); }
inline float2 BRANCHSTAT_NAME(__, 22float2)(BRANCHSTAT_TWO a) {
  return {__low2float(a), __high2float(a)};
}

#define BRANCHSTAT_PAIR(before, after, parameters, ...) \
  inline BRANCHSTAT_TWO BRANCHSTAT_NAME(before, after) parameters { return {__VA_ARGS__}; }
BRANCHSTAT_PAIR(make_, 2, (BRANCHSTAT_ONE a, BRANCHSTAT_ONE b), a, b)
BRANCHSTAT_PAIR(__halves2, 2, (BRANCHSTAT_ONE a, BRANCHSTAT_ONE b), a, b)
BRANCHSTAT_PAIR(__float2, 2_rn, (float a), BRANCHSTAT_NARROW(a), BRANCHSTAT_NARROW(a))
BRANCHSTAT_PAIR(__floats2, 2_rn, (float a, float b), BRANCHSTAT_NARROW(a), BRANCHSTAT_NARROW(b))
BRANCHSTAT_PAIR(__float22, 2_rn, (float2 a), BRANCHSTAT_NARROW(a.x), BRANCHSTAT_NARROW(a.y))
BRANCHSTAT_PAIR(__low2, 2, (BRANCHSTAT_TWO a), a.x, a.x)
BRANCHSTAT_PAIR(__high2, 2, (BRANCHSTAT_TWO a), a.y, a.y)
BRANCHSTAT_PAIR(__lows2, 2, (BRANCHSTAT_TWO a, BRANCHSTAT_TWO b), a.x, b.x)
BRANCHSTAT_PAIR(__highs2, 2, (BRANCHSTAT_TWO a, BRANCHSTAT_TWO b), a.y, b.y)
#undef BRANCHSTAT_PAIR
inline BRANCHSTAT_TWO __lowhigh2highlow(BRANCHSTAT_TWO a) { return {a.y, a.x}; }
