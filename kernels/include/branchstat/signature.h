// Lets the compiler describe parameters and variables, so that the host checks values against the
// real types, through any typedef, macro or template. `crates/source/src/signature/` reads the words.
#pragma once

namespace branchstat {
namespace signature {

using Word = unsigned long long;

// A type begins with one word. Byte 0 is its class, byte 1 the size of its scalars, byte 2 its
// flags, byte 3 its alignment, and the upper half its size, or that of what it points to. An array
// goes on with its element, and a record with its fields and then a 0.
enum Class : Word { opaque, signed_integer, unsigned_integer, real, boolean, array, record };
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

// With nowhere to write, it only measures.
struct Writer {
  Word* words;
  Word length;

  constexpr void put(Word word) {
    if (words) words[length] = word;
    ++length;
  }
};

// C++ cannot list a struct's fields. The host lists every name that a field has anywhere in the
// source, with BRANCHSTAT_FIELD, and each struct is asked which of them it has.
template <class Record, Word Number, class = void>
struct Field {
  static constexpr void describe(Writer&) {}
};
template <class Record>
constexpr void describe_fields(Writer& writer);

template <class T>
struct Type {
  static constexpr Word head(Word kind) {
    return kind | Word(alignof(T) < 128 ? alignof(T) : 128) << 24 | Word(sizeof(T)) << 32;
  }

  static constexpr void describe(Writer& writer) {
    if constexpr (scalar<T> == opaque && (__is_class(T) || __is_union(T))) {
      writer.put(head(record));
      describe_fields<T>(writer);
      writer.put(0);
    } else {
      writer.put(head(scalar<T>));
    }
  }
};

template <class T>
struct Bare {
  using Type = T;
  static constexpr Word flags = 0;
};
template <class T>
struct Bare<const T> : Bare<T> {
  static constexpr Word flags = read_only;
};
template <class T>
struct Bare<volatile T> : Bare<T> {};
template <class T>
struct Bare<const volatile T> : Bare<const T> {};
template <class T>
struct Bare<T* __restrict__> : Bare<T*> {};
template <class T>
struct Bare<T* const __restrict__> : Bare<T* const> {};

template <class T>
constexpr void describe(Writer& writer) {
  Type<typename Bare<T>::Type>::describe(writer);
}

template <class T>
struct Type<T*> {
  static constexpr void describe(Writer& writer) {
    using Target = typename Bare<T>::Type;
    writer.put(scalar<Target> | by_pointer | Bare<T>::flags | 8 << 24 | size<Target> << 32);
  }
};
template <class Result, class... Parameters>
struct Type<Result (*)(Parameters...)> : Type<const void*> {};

template <class T, Word N>
struct Type<T[N]> {
  static constexpr void describe(Writer& writer) {
    writer.put(array | Word(sizeof(T[N])) << 32);
    signature::describe<T>(writer);
  }
};

template <class Member>
struct DataMember {};
template <class T, class Record>
struct DataMember<T Record::*> {
  // A member function cannot be an array's element.
  template <class U = T, class = U[1]>
  static void exists();
};

// The length of its name, the name, its offset and its type.
template <class T, Word Size>
constexpr void describe_field(Writer& writer, const char (&name)[Size], Word offset) {
  writer.put(Size - 1);
  for (Word at = 0; at < Size - 1; ++at) writer.put(static_cast<unsigned char>(name[at]));
  writer.put(offset);
  describe<T>(writer);
}

template <class... Types>
constexpr Word describe_all(Word* words) {
  Writer writer = {words, 0};
  (describe<Types>(writer), ...);
  return writer.length;
}

// The number of words that follow, then each type in turn.
template <class... Types>
struct Description {
  Word words[1 + describe_all<Types...>(nullptr)] = {};

  constexpr Description() { words[0] = describe_all<Types...>(words + 1); }
};

// A kernel's parameters.
template <class Kernel>
struct Of;
template <class... Parameters>
struct Of<void (*)(Parameters...)> : Description<Parameters...> {};
template <class... Parameters>
struct Of<void (*)(Parameters...) noexcept> : Description<Parameters...> {};

}  // namespace signature
}  // namespace branchstat

#define BRANCHSTAT_FIELD(number, name)                                                            \
  template <class Record>                                                                         \
  struct Field<Record, number, decltype(DataMember<decltype(&Record::name)>::exists())> {         \
    static constexpr void describe(Writer& branchstat_writer) {                                   \
      describe_field<decltype(Record::name)>(branchstat_writer, #name, offsetof(Record, name));   \
    }                                                                                             \
  };
