#pragma once

#include <cstdint>

#include "dataset.h"

namespace train {

struct Settings {
  int epochs = 3;
  int64_t batch = 64;
  uint32_t seed = 1;
};

// Trains a new network, reports on standard output, and returns the share of test images that it
// then gets right.
double TrainAndTest(const Dataset& dataset, const Settings& settings);

}  // namespace train
