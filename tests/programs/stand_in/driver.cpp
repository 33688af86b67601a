// A CUDA driver with no GPU. It runs the real gather, and plays the kernels of `kernels.cu` on the
// variables that the real pass has declared.
//
// Work waits in its stream until the host waits, and then a gather runs as early as its events allow.
// So a gather that is not ordered behind a launch misses that launch.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
static const struct { unsigned x; } threadIdx{0}, blockDim{1};
static void __syncthreads() {}
static void __threadfence_system() { __sync_synchronize(); }
template <class T>
static T atomicAdd(T* sum, T more) { return (*sum += more) - more; }
#include "../../../crates/program/src/watch/gather.cu"

enum Status { ok, invalid_value, invalid_handle = 400, not_found = 500, illegal_address = 700 };
constexpr unsigned faulting_hits = 666;

struct Module {
  std::map<std::string, std::vector<u64>> variables;
};
struct Function {
  Module* module;
  std::string name;
};
// Gives false while it must wait.
using Work = std::function<bool()>;
struct Stream {
  std::deque<std::pair<bool, Work>> queue;
  bool is_capturing = false;
};

static std::map<u64, Stream> streams;
static u64 handles = 2;
// For each event, whether its latest record has been reached.
static std::map<u64, bool*> events;
static Status state = ok;
static bool is_active = true;

static Stream& stream_of(u64 handle) { return streams[std::max<u64>(handle, 1)]; }

static Status wait_for_all() {
  const auto advance = [](bool launches) {
    for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream) {
      auto& queue = stream->second.queue;
      if (!queue.empty() && queue.front().first == launches && queue.front().second())
        return queue.pop_front(), true;
    }
    return false;
  };
  while (state == ok && (advance(false) || advance(true))) {}
  return state;
}

static Status queue(u64 stream, bool is_launch, Work work) {
  if (state == ok && !stream_of(stream).is_capturing) stream_of(stream).queue.emplace_back(is_launch, work);
  return state;
}

// Does what the pass has a launch do, if the first `hits` of its threads hit.
static void play(const Function& kernel, unsigned threads, unsigned hits) {
  auto& variables = kernel.module->variables;
  if (hits == faulting_hits) state = illegal_address;
  if (!variables.count("branchstat_link")) return;
  Slot& slot = *(Slot*)variables[kernel.name == "first" ? "branchstat_slot_0" : "branchstat_slot_1"].data();
  const std::vector<u64>& link = variables["branchstat_link"];
  slot.threads += threads, slot.stripes_used = max_stripes;
  slot.counters[hits % max_stripes * slot.stripe_words] += hits;
  Ledger* const ledger = (Ledger*)link[0];
  if (!ledger) return;
  if (slot.state == State::absent) slot.state = State::entered, ledger->slots[ledger->entered++] = &slot;
  u64* const buffer = (u64*)link[1];
  u64& captured = slot.counters[slot.summed];
  for (u64 thread = 0; slot.capture_counts && thread < hits && captured < link[2]; ++thread, ++captured)
    for (u64 word : {u64(&captured), u64(0), thread, thread}) buffer[++buffer[0]] = word;
}

// Declares each `.u64` array of the PTX, whose values are numbers or `generic(NAME)`.
static Module* load(const char* ptx) {
  Module* const module = new Module;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(".global .align") == line.npos || line.find(" .u64 ") == line.npos) continue;
    std::replace_if(line.begin(), line.end(), [](char c) { return std::strchr("[]={},();", c); }, ' ');
    std::istringstream words(line.substr(line.find(" .u64 ") + 6));
    std::string name, word;
    u64 length = 1, at = 0;
    words >> name >> length;
    std::vector<u64>& variable = module->variables[name] = std::vector<u64>(length);
    while (words >> word) {
      if (word == "generic") words >> word, variable[at++] = u64(module->variables[word].data());
      else variable[at++] = std::stoull(word, nullptr, 0);
    }
  }
  return module;
}

#define API extern "C" Status
#define NOTHING(name) API name() { return ok; }
NOTHING(cuCtxPushCurrent_v2) NOTHING(cuCtxPopCurrent_v2) NOTHING(cuThreadExchangeStreamCaptureMode)
NOTHING(cuMemHostRegister_v2) NOTHING(cuCtxGetDevice) NOTHING(cuMemsetD8Async) NOTHING(cuEventDestroy_v2)
NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuStreamDestroy_v2) NOTHING(cuEventSynchronize)

API cuInit(unsigned) { return std::getenv("STAND_IN_HAS_NO_GPU") ? invalid_value : ok; }
// NVRTC asks any driver for these.
API cuGetExportTable() { return not_found; }
API cuDriverGetVersion(int* version) { return *version = 12000, ok; }
API cuGetErrorString(Status status, const char** text) {
  return *text = status == illegal_address ? "an illegal address" : "an invalid value", ok;
}
API cuDeviceGetName(char* name, int, int) { return std::strcpy(name, "Stand-in"), ok; }
API cuDeviceGetAttribute(int* major, int, int) { return *major = 9, ok; }
API cuDevicePrimaryCtxRetain(u64* context, int) { return *context = 1, is_active = true, ok; }
API cuDevicePrimaryCtxGetState(int, unsigned*, int* active) { return *active = is_active, ok; }
API cuDevicePrimaryCtxReset_v2(int) { return streams.clear(), is_active = false, ok; }
API cuStreamGetCtx(u64, u64* context) { return *context = 1, ok; }
API cuCtxSynchronize() { return wait_for_all(); }
// A stream with no work is done, whatever the others have.
API cuStreamSynchronize(u64 stream) { return stream_of(stream).queue.empty() ? state : wait_for_all(); }

API cuMemAlloc_v2(void** memory, u64 bytes) { return *memory = std::calloc(bytes, 1), ok; }
API cuMemHostGetDevicePointer_v2(void** on_device, void* on_host, unsigned) { return *on_device = on_host, ok; }
API cuMemcpyHtoDAsync_v2(void* to, void* from, u64 bytes, u64) { return std::memcpy(to, from, bytes), ok; }

API cuModuleLoadData(Module** module, const char* ptx) { return *module = load(ptx), ok; }
API cuModuleUnload(Module* module) {
  wait_for_all();
  for (auto& variable : module->variables) std::fill(variable.second.begin(), variable.second.end(), ~0ull);
  return ok;
}
API cuModuleGetFunction(Function** function, Module* module, const char* name) {
  return *function = new Function{module, name}, ok;
}
API cuModuleGetGlobal_v2(void** address, u64*, Module* module, const char* name) {
  return module->variables.count(name) ? *address = module->variables[name].data(), ok : not_found;
}
API cuKernelGetFunction() { return invalid_handle; }
API cuFuncGetModule(Module** module, Function* function) { return *module = function->module, ok; }
API cuFuncGetName(const char** name, Function* function) { return *name = function->name.c_str(), ok; }
API cuFuncGetAttribute(int* value, int, Function* function) {
  return *value = function->module->variables.empty() ? 8 : 10, ok;
}

API cuStreamCreate(u64* stream, unsigned) { return *stream = ++handles, ok; }
API cuStreamBeginCapture_v2(u64 stream, int) { return stream_of(stream).is_capturing = true, ok; }
API cuStreamIsCapturing(u64 stream, int* status) { return *status = stream_of(stream).is_capturing, ok; }
API cuEventCreate(u64* event, unsigned) { return *event = ++handles, ok; }
API cuEventElapsedTime(float* milliseconds, u64, u64) { return *milliseconds = 2, ok; }
API cuEventRecord(u64 event, u64 stream) {
  bool* const is_reached = events[event] = new bool(false);
  return queue(stream, false, [=] { return *is_reached = true; });
}
API cuStreamWaitEvent(u64 stream, u64 event, unsigned) {
  return queue(stream, false, [is_reached = events[event]] { return *is_reached; });
}

API cuLaunchKernel(Function* kernel, unsigned, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, u64 stream, u64** arguments, void**) {
  if (threads == 0) return invalid_value;
  return queue(stream, true, [=, hits = *(unsigned*)arguments[0]] { return play(*kernel, threads, hits), true; });
}
struct LaunchConfig {
  unsigned sizes[7];
  u64 stream;
};
// Only the gather is launched this way.
API cuLaunchKernelEx(const LaunchConfig* config, Function*, u64** arguments, void**) {
  const u64 ledger = *arguments[0], ring = *arguments[1], step = *arguments[2], is_last = *arguments[3];
  return queue(config->stream, false, [=] { return gather((Ledger*)ledger, (Ring*)ring, step, is_last), true; });
}

// As the real one does, this gives the driver's own functions, past any that are preloaded.
API cuGetProcAddress_v2(const char* name, void** found, int, u64, int*) {
  return std::strcmp(name, "cuLaunchKernel") ? not_found : (*found = (void*)cuLaunchKernel, ok);
}
