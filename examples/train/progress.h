#pragma once

#include <chrono>
#include <cstdint>

namespace train {

// Shows how training goes: on a terminal as a bar, and elsewhere as a line at every twentieth.
class Progress {
 public:
  Progress(int epochs, int64_t steps_per_epoch, int64_t batch);

  // Call it after each step, with that step's loss.
  void Step(double loss);

  double Seconds() const;
  double ImagesPerSecond() const;

 private:
  int epochs_;
  int64_t steps_per_epoch_;
  int64_t batch_;
  bool is_terminal_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t steps_ = 0;
  int64_t shown_steps_ = 0;
  double loss_sum_ = 0;
};

}  // namespace train
