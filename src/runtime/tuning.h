#pragma once

#include <array>

#include "runtime/target.h"

namespace dnnl_ops {

enum class TuningRow {
  kGeneric,
  kZen3,
  kZen4,
  kZen5,
  kIntelAvx2,
  kSkylake,
  kIceLake,
  kTiny,
  kCount
};

// By TuningRow.
using TuningTable = std::array<Tuning, static_cast<size_t>(TuningRow::kCount)>;
const TuningTable& TuningRows();

}  // namespace dnnl_ops
