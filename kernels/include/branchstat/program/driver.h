// The few calls of CUDA's driver that the recorder needs. Unlike the runtime's, they can ask about
// a context without creating one. They are looked up, so the user's link line stays as it is.
#pragma once
#pragma GCC system_header

#include <dlfcn.h>

namespace branchstat {
namespace program {

using Context = void*;
// Unlike a handle, never used twice in one process.
using ContextId = unsigned long long;

struct Driver {
  // Values of CUresult.
  enum Status { ok = 0, not_started = 3, shut_down = 4, no_context = 201, destroyed = 709 };

  int (*count_devices)(int*);
  int (*device_name)(char*, int, int);
  int (*describe)(int, const char**);
  int (*primary_state)(int, unsigned*, int*);
  int (*retain_primary)(Context*, int);
  int (*release_primary)(int);
  int (*current)(Context*);
  int (*push)(Context);
  int (*pop)(Context*);
  int (*context_id)(Context, ContextId*);
  int (*current_device)(int*);
  int (*wait)();

  // False until the program itself has loaded the driver.
  bool find() {
    if (wait) return true;
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return library && bind(library, "cuDeviceGetCount", count_devices) &&
           bind(library, "cuDeviceGetName", device_name) &&
           bind(library, "cuGetErrorString", describe) &&
           bind(library, "cuDevicePrimaryCtxGetState", primary_state) &&
           bind(library, "cuDevicePrimaryCtxRetain", retain_primary) &&
           bind(library, "cuDevicePrimaryCtxRelease_v2", release_primary) &&
           bind(library, "cuCtxPushCurrent_v2", push) && bind(library, "cuCtxPopCurrent_v2", pop) &&
           bind(library, "cuCtxGetCurrent", current) && bind(library, "cuCtxGetId", context_id) &&
           bind(library, "cuCtxGetDevice", current_device) &&
           bind(library, "cuCtxSynchronize", wait);
  }

  static bool means_no_context(int status) {
    return status == not_started || status == shut_down || status == no_context ||
           status == destroyed;
  }

  // Calls `visit` with each live primary context made current, then with the thread's own.
  template <class Visit>
  void in_each_context(Visit visit) {
    int devices = 0;
    if (!find() || count_devices(&devices) != ok) return;
    Context own = nullptr;
    bool own_is_primary = false;
    current(&own);
    for (int device = 0; device < devices; ++device) {
      unsigned flags;
      int is_active = 0;
      Context primary;
      primary_state(device, &flags, &is_active);
      if (!is_active || retain_primary(&primary, device) != ok) continue;
      own_is_primary |= primary == own;
      if (push(primary) == ok) {
        visit();
        pop(&primary);
      }
      release_primary(device);
    }
    if (!own_is_primary) visit();
  }

 private:
  template <class Function>
  static bool bind(void* library, const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function;
  }
};

}  // namespace program
}  // namespace branchstat
