#include "runtime/log.h"

#include <atomic>
#include <cstdio>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/lasting.h"
#include "dnnl_ops/settings.h"
#include "runtime/environment.h"
#include "runtime/replaceable.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops {
namespace {

constexpr int kMostVerbose = 2;

std::atomic<int>& Level() {
  return Lasting([] {
    return std::make_unique<std::atomic<int>>(
        NumberFromEnvironment("DNNL_OPS_VERBOSE", kMostVerbose).value_or(0));
  });
}

using LogSink = std::function<void(const std::string&)>;

Replaceable<LogSink>& HostSink() {
  return Lasting([] { return std::make_unique<Replaceable<LogSink>>(); });
}

struct KernelRecord {
  static constexpr int kCapacity = 16;
  const char* names[kCapacity];
  int count;
  Accuracy worst;
};
thread_local KernelRecord record;

}  // namespace

int GetVerbose() { return Level(); }

void SetVerbose(int level) {
  Require(level >= 0 && level <= kMostVerbose, "SetVerbose: the level must be 0, 1 or 2, not ",
          level);
  Level() = level;
}

void SetLogSink(LogSink sink) { HostSink().Set(std::move(sink)); }

void Log(const std::string& line) {
  const ThreadsScope scope = ThreadsScope::ForHostCode();
  if (const auto sink = HostSink().Get()) return (*sink)(line);
  std::fprintf(stderr, "dnnl_ops: %s\n", line.c_str());
}

const char* InternName(const std::string& name) {
  const std::lock_guard lock(LibraryMutex(LockName::kSettings));
  static auto* names = new std::set<std::string>();
  return names->insert(name).first->c_str();
}

void ForgetKernels() {
  KernelRecord& noted = record;
  noted.count = 0;
  noted.worst = Accuracy::kExact;
}

void NoteKernel(const char* name, Accuracy accuracy) {
  KernelRecord& noted = record;
  if (accuracy > noted.worst) noted.worst = accuracy;
  for (int i = 0; i < noted.count; ++i) {
    if (noted.names[i] == name) return;
  }
  if (noted.count < KernelRecord::kCapacity) noted.names[noted.count++] = name;
}

Accuracy LastAccuracy() { return record.worst; }

std::vector<std::string> LastKernels() { return {record.names, record.names + record.count}; }

}  // namespace dnnl_ops
