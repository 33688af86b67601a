// Lets the compiler describe a kernel's parameters, so that the host checks arguments against the
// real types, through any typedef, macro or template. `device/signature.rs` reads the words.
#pragma once

namespace branchstat {
namespace signature {

using Word = unsigned long long;

// Byte 0 is the class of the scalars, byte 1 their size, byte 2 how the parameter is passed, and
// the upper half the size of the whole value, or of what the pointer points to.
enum Class : Word { opaque, signed_integer, unsigned_integer, real, boolean };
constexpr Word by_pointer = 1 << 16, read_only = 2 << 16;

template <class T, class = void>
constexpr Word size = 1;  // void, or an incomplete type
template <class T>
constexpr Word size<T, decltype(void(sizeof(T)))> = sizeof(T);

template <class T, bool = __is_enum(T)>
constexpr Word scalar = opaque;
template <class T>
constexpr Word scalar<T, true> = scalar<__underlying_type(T)>;
template <class T, Word N>
constexpr Word scalar<T[N], false> = scalar<T>;

#define BRANCHSTAT_SCALAR(T, of_class) \
  template <>                          \
  constexpr Word scalar<T, false> = of_class | sizeof(T) << 8;
#define BRANCHSTAT_VECTOR(V) \
  template <>                \
  constexpr Word scalar<V, false> = scalar<decltype(V::x)>;
#define BRANCHSTAT_FAMILY(T, of_class, V) \
  BRANCHSTAT_SCALAR(T, of_class)          \
  BRANCHSTAT_VECTOR(V##1) BRANCHSTAT_VECTOR(V##2) BRANCHSTAT_VECTOR(V##3) BRANCHSTAT_VECTOR(V##4)

BRANCHSTAT_SCALAR(bool, boolean)
BRANCHSTAT_SCALAR(char, (char(-1) < 0 ? signed_integer : unsigned_integer))
BRANCHSTAT_FAMILY(signed char, signed_integer, char)
BRANCHSTAT_FAMILY(short, signed_integer, short)
BRANCHSTAT_FAMILY(int, signed_integer, int)
BRANCHSTAT_FAMILY(long, signed_integer, long)
BRANCHSTAT_FAMILY(long long, signed_integer, longlong)
BRANCHSTAT_FAMILY(unsigned char, unsigned_integer, uchar)
BRANCHSTAT_FAMILY(unsigned short, unsigned_integer, ushort)
BRANCHSTAT_FAMILY(unsigned, unsigned_integer, uint)
BRANCHSTAT_FAMILY(unsigned long, unsigned_integer, ulong)
BRANCHSTAT_FAMILY(unsigned long long, unsigned_integer, ulonglong)
BRANCHSTAT_FAMILY(float, real, float)
BRANCHSTAT_FAMILY(double, real, double)
BRANCHSTAT_VECTOR(dim3)

template <class T>
constexpr Word value = scalar<T> | size<T> << 32;

template <class T>
constexpr Word parameter = value<T>;
template <class T>
constexpr Word parameter<T*> = value<T> | by_pointer;
template <class T>
constexpr Word parameter<const T*> = value<T> | by_pointer | read_only;
template <class T>
constexpr Word parameter<volatile T*> = parameter<T*>;
template <class T>
constexpr Word parameter<const volatile T*> = parameter<const T*>;
template <class T>
constexpr Word parameter<T* __restrict__> = parameter<T*>;

// The number of parameters, then a word for each.
template <class Kernel>
struct Of;
template <class... Parameters>
struct Of<void (*)(Parameters...)> {
  Word words[1 + sizeof...(Parameters)] = {sizeof...(Parameters), parameter<Parameters>...};
};
template <class... Parameters>
struct Of<void (*)(Parameters...) noexcept> : Of<void (*)(Parameters...)> {};

}  // namespace signature
}  // namespace branchstat
