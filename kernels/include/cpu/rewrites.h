// What `device/cpu/rewrite.rs` turns CUDA into where a macro cannot.
#pragma once

namespace branchstat::cpu {

// `extern __shared__ T name[];` is rewritten as a reference bound to this.
struct DynamicShared {
  // What an H100 gives a block. Matches `MAX_SHARED_BYTES` in `device/cpu/mod.rs`.
  static constexpr unsigned capacity = 227 * 1024;

  template <class Array>
  operator Array&() const {
    return *reinterpret_cast<Array*>(bytes());
  }

  static unsigned char* bytes() {
    // Allocated apart, so that threads which never use it do not pay for it.
    struct alignas(1024) Memory {
      unsigned char bytes[capacity];
    };
    static thread_local struct Owner {
      Memory* memory = new Memory();
      ~Owner() { delete memory; }
    } owner;
    return owner.memory->bytes;
  }
};

// Braces evaluate left to right, as CUDA does a call's arguments and g++ does not. Calls where
// that could matter are rewritten to pass through this.
template <class Result>
struct InOrder {
  Result result;

  template <class Call, class... Arguments>
  constexpr InOrder(Call call, Arguments&&... arguments)
      : result(call(static_cast<Arguments&&>(arguments)...)) {}

  constexpr Result get() && { return static_cast<Result&&>(result); }
};

template <>
struct InOrder<void> {
  template <class Call, class... Arguments>
  constexpr InOrder(Call call, Arguments&&... arguments) {
    call(static_cast<Arguments&&>(arguments)...);
  }

  constexpr void get() && {}
};

template <class Call, class... Arguments>
InOrder(Call call, Arguments&&... arguments)
    -> InOrder<decltype(call(static_cast<Arguments&&>(arguments)...))>;

}  // namespace branchstat::cpu
