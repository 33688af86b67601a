// Reads a process's counters for `branchstat exec`.
//
// Counters are never cleared. Running totals go out and `exec` subtracts, so a launch from another
// thread cannot slip between a read and a clear.
#pragma once
#pragma GCC system_header

#include <pthread.h>

#include "../marks.h"
#include "channel.h"
#include "driver.h"

namespace branchstat {
namespace program {

struct Totals {
  // Translation units that are linked with -rdc list the same counter, at the same address.
  void* address;
  unsigned long long hits, visits;
};

// One instance of `branchstat::counters`, as one translation unit registered it.
struct Counter {
  const char* symbol;
  const void* shadow;
  size_t bytes;
  // Each shared library may have a CUDA runtime of its own, which alone knows its variables.
  cudaError_t (*read)(const Counter&, Totals&);
  Counter* next;
};

// Has no constructor, because CUDA registers variables before any would have run.
class Recorder {
 public:
  // Null when the program is running on its own.
  __attribute__((visibility("default"))) static Recorder* get() {
    static Recorder recorder;
    static const bool is_wanted = recorder.start();
    return is_wanted ? &recorder : nullptr;
  }

  // Holds the recorder for one thread, which may take it again.
  struct Lock {
    Lock() { pthread_mutex_lock(&get()->mutex); }
    ~Lock() { pthread_mutex_unlock(&get()->mutex); }
  };

  void describe_unit(const char* json) {
    Lock lock;
    channel.report_table(json);
  }

  void add(Counter counter) {
    Lock lock;
    counter.next = counters;
    counters = new Counter(counter);
    channel.report("probe %s", counter.symbol);
  }

  // Remembers that the current context has counts to give. `start_cuda` creates that context.
  void note_launch(void (*start_cuda)()) {
    ContextId context = 0;
    if (!driver.find() || driver.context_id(nullptr, &context) != Driver::ok) {
      start_cuda();
      if (driver.find()) driver.context_id(nullptr, &context);
    }
    Lock lock;
    // Registered after CUDA's own exit handler, this one runs before it.
    if (!has_exit_handler || is_exiting()) atexit(finish_late_launches);
    has_exit_handler = true;
    is_exiting() = false;
    if (*find_unread(context)) return;
    unread = new Unread{context, branchstat_process_id(), unread};
    channel.report("launch");
  }

  // Waits for every device in use, and reports every counter that has been visited.
  void collect() {
    Lock lock;
    driver.in_each_context([this] { read_current_context(); });
    while (unread) {
      if (unread->process == branchstat_process_id())
        channel.report(unread->context ? "lost" : "unavailable");
      forget(&unread);
    }
    channel.report("collected");
  }

 private:
  // A context that has had a launch since it was last read, or 0 if CUDA could not start.
  struct Unread {
    ContextId context;
    int process;  // A forked child inherits the list, but not the contexts.
    Unread* next;
  };

  // `exit` destroys its thread's variables before it runs any handler, so CUDA is still whole.
  struct FinishAtExit {
    ~FinishAtExit() { finish(); }
  };

  bool start() {
    if (!channel.open()) return false;
    const pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    mutex = recursive;
    marks() = {next_step, next_run};
    static thread_local FinishAtExit finish_at_exit;
    return true;
  }

  static void next_step() {
    Lock lock;
    get()->collect();
    get()->channel.report("step");
  }

  static bool next_run() {
    Lock lock;
    get()->collect();
    get()->channel.report("run");
    return get()->channel.receive_environment();
  }

  static void finish() {
    Lock lock;
    get()->collect();
    get()->channel.report("end");
  }

  // For launches in destructors, and for an `exit` on another thread than the first.
  static void finish_late_launches() {
    Lock lock;
    is_exiting() = true;
    if (get()->unread) finish();
  }

  static bool& is_exiting() {
    static thread_local bool is_this_thread_exiting;
    return is_this_thread_exiting;
  }

  void read_current_context() {
    ContextId context;
    int status = driver.context_id(nullptr, &context);
    if (status == Driver::ok) status = driver.wait();
    if (Driver::means_no_context(status)) return;
    if (status != Driver::ok) {
      const char* cause = "an unknown error";
      driver.describe(status, &cause);
      return channel.report("fault %s", cause);
    }

    int device = 0;
    char name[256] = "";
    driver.current_device(&device);
    driver.device_name(name, sizeof name, device);
    channel.report("device %s", name);
    for (const Counter* counter = counters; counter; counter = counter->next) {
      Totals totals = {};
      const cudaError_t error = counter->read(*counter, totals);
      // The program is too far into its exit, which matters only if this context is unread.
      if (error == cudaErrorCudartUnloading) return;
      if (error != cudaSuccess) return channel.report("fault %s", cudaGetErrorString(error));
      if (totals.visits)
        channel.report("count %llu:%p %llu %llu %s", context, totals.address, totals.hits,
                       totals.visits, counter->symbol);
    }
    if (*find_unread(context)) forget(find_unread(context));
  }

  Unread** find_unread(ContextId context) {
    Unread** link = &unread;
    while (*link && (*link)->context != context) link = &(*link)->next;
    return link;
  }

  static void forget(Unread** link) {
    Unread* entry = *link;
    *link = entry->next;
    delete entry;
  }

  pthread_mutex_t mutex;
  Channel channel;
  Driver driver;
  Counter* counters;
  Unread* unread;
  bool has_exit_handler;
};

}  // namespace program
}  // namespace branchstat
