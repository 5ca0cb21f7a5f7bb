#pragma once

#include <mutex>

namespace dnnl_ops {

// Every lock of the library, so that fork can take them all and no child inherits one held.
// A thread that holds one may take only later ones.
enum class LockName { kTeam, kGraph, kStorage, kCache, kCode, kSettings, kCount };

std::mutex& LibraryMutex(LockName name);

}  // namespace dnnl_ops
