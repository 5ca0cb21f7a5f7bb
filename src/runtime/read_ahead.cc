#include "runtime/read_ahead.h"

#include "base/integer.h"
#include "runtime/target.h"

namespace dnnl_ops {
namespace {

constexpr int64_t kMostReadsPerRegion = 8;
constexpr int64_t kMostRegions = 2048;
// Weights that are fetched much sooner would leave the cache again.
constexpr int64_t kMostRegionsAhead = 3;

thread_local ReadAhead* listener = nullptr;

}  // namespace

void NoteStreamedRead(const void* first, int64_t bytes) {
  ReadAhead* const own = listener;
  if (own == nullptr || ++own->noted_in_region_ > kMostReadsPerRegion ||
      own->now_.size() == own->now_.capacity())
    return;
  own->now_.push_back({own->region_, static_cast<const char*>(first), bytes});
}

void ReadAhead::Reserve(int64_t regions) {
  const auto reads =
      static_cast<size_t>(RoundUp(Min(regions, kMostRegions), 256) * kMostReadsPerRegion);
  before_.reserve(reads);
  now_.reserve(reads);
}

void ReadAhead::StartRun() {
  before_.swap(now_);
  now_.clear();
  room_bytes_ = CurrentTarget().tuning->l2_bytes / 2;
  begin_ = end_ = 0;
  region_ = -1;
  EndRegion();
}

void ReadAhead::StartRegion(int64_t region) {
  region_ = region;
  noted_in_region_ = 0;
  listener = this;
}

void ReadAhead::EndRegion() {
  listener = nullptr;
  if (begin_ < end_ && before_[begin_].region > region_) return;
  while (begin_ < before_.size() && before_[begin_].region <= region_) ++begin_;
  end_ = begin_;
  if (begin_ == before_.size() || before_[begin_].region > region_ + kMostRegionsAhead) return;
  int64_t longest = 0;
  for (; end_ < before_.size() && before_[end_].region == before_[begin_].region; ++end_)
    longest = Max(longest, before_[end_].bytes);
  fetched_ = 0;
  most_fetched_ = Min(longest, room_bytes_ / static_cast<int64_t>(end_ - begin_));
}

bool ReadAhead::FetchSome() {
  if (begin_ == end_ || fetched_ >= most_fetched_) return false;
  for (size_t i = begin_; i < end_; ++i) {
    if (fetched_ < before_[i].bytes) __builtin_prefetch(before_[i].first + fetched_, 0, 2);
  }
  fetched_ += kCacheLineBytes;
  return true;
}

}  // namespace dnnl_ops
