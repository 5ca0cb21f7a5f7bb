#include "progress.h"

#include <unistd.h>

#include <cstdio>
#include <string>

namespace train {

Progress::Progress(int epochs, int64_t steps_per_epoch, int64_t batch)
    : epochs_(epochs),
      steps_per_epoch_(steps_per_epoch),
      batch_(batch),
      is_terminal_(isatty(STDOUT_FILENO) != 0) {}

void Progress::Step(double loss) {
  constexpr int64_t kBarWidth = 20;
  const int64_t total = epochs_ * steps_per_epoch_;
  const int64_t updates = is_terminal_ ? 200 : 20;
  ++steps_;
  loss_sum_ += loss;
  if (steps_ * updates / total == shown_steps_ * updates / total) return;

  if (is_terminal_) {
    std::string bar(steps_ * kBarWidth / total, '#');
    bar.resize(kBarWidth, '.');
    std::printf("\r[%s] ", bar.c_str());
  }
  const double done = static_cast<double>(steps_) / static_cast<double>(total);
  std::printf("%3.0f%%  epoch %d/%d  loss %.3f  %.0f images/s  %.0f s left", 100 * done,
              static_cast<int>((steps_ - 1) / steps_per_epoch_ + 1), epochs_,
              loss_sum_ / static_cast<double>(steps_ - shown_steps_), ImagesPerSecond(),
              Seconds() * (1 - done) / done);
  // The escape sequence clears what a longer line left behind.
  if (is_terminal_) std::printf("\033[K");
  if (!is_terminal_ || steps_ == total) std::printf("\n");
  std::fflush(stdout);
  shown_steps_ = steps_;
  loss_sum_ = 0;
}

double Progress::Seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

double Progress::ImagesPerSecond() const {
  return static_cast<double>(steps_ * batch_) / Seconds();
}

}  // namespace train
