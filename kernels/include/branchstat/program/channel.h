// The two named pipes between a program and `branchstat exec`. `src/program/exec/transcript.rs`
// says what each line means.
#pragma once
#pragma GCC system_header

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace branchstat {
namespace program {

// <unistd.h> would claim names such as `link` and `pipe`, which the user's file may be using.
extern "C" int branchstat_process_id() asm("getpid");

struct Channel {
  FILE* reports;
  FILE* orders;
  const char* report_path;

  // False when the program is running on its own.
  bool open() {
    report_path = getenv("BRANCHSTAT_REPORTS");
    const char* order_path = getenv("BRANCHSTAT_ORDERS");
    if (!report_path || !order_path) return false;
    report_path = strdup(report_path);
    reports = fopen(report_path, "we");
    orders = fopen(order_path, "re");
    return reports && orders;
  }

  // Each line is one write of less than PIPE_BUF bytes, so lines of several processes never mix.
  __attribute__((format(printf, 2, 3))) void report(const char* format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(reports, "%d@%p ", branchstat_process_id(), static_cast<void*>(this));
    vfprintf(reports, format, values);
    fputc('\n', reports);
    fflush(reports);
    va_end(values);
  }

  // A table of sites is too long for one write, so it goes into a new file beside the pipe.
  void report_table(const char* json) {
    char path[4096];
    snprintf(path, sizeof path, "%s-XXXXXX", report_path);
    if (FILE* file = fdopen(mkstemp(path), "w")) {
      fputs(json, file);
      fclose(file);
    }
    report("table %s", strrchr(path, '/') + 1);
  }

  // Sets each `NAME=value` that arrives before an empty one. False if there was none.
  bool receive_environment() {
    char* entry = nullptr;
    size_t capacity = 0;
    bool received = false;
    while (getdelim(&entry, &capacity, '\0', orders) > 1) {
      char* equals = strchr(entry, '=');
      *equals = '\0';
      setenv(entry, equals + 1, 1);
      received = true;
    }
    free(entry);
    return received;
  }
};

}  // namespace program
}  // namespace branchstat
