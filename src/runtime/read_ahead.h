// Generating a token reads each weight once, and is bound by memory. Yet memory idles through the
// serial code between regions, and while one worker waits for another. So each member of a held
// team remembers what it streamed in each region of the run before, and fetches that as it waits.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/memory.h"

namespace dnnl_ops {

// For a task that is bound by reading memory which it will read again in the next run. Only its
// first few calls count.
void NoteStreamedRead(const void* first, int64_t bytes);

// One member's. Stale addresses do no harm, since they are only prefetched.
class alignas(kCacheLineBytes) ReadAhead {
 public:
  // Makes room for so many regions. Nothing else allocates.
  void Reserve(int64_t regions);
  void StartRun();
  // Around the member's tasks of a region. Regions count from 0.
  void StartRegion(int64_t region);
  void EndRegion();
  // Fetches a few lines for the regions to come. False if there is nothing left to fetch.
  bool FetchSome();

 private:
  friend void NoteStreamedRead(const void* first, int64_t bytes);

  struct Read {
    int64_t region;
    const char* first;
    int64_t bytes;
  };

  // Each by region.
  std::vector<Read> before_;
  std::vector<Read> now_;
  int64_t room_bytes_ = 0;
  int64_t region_ = -1;
  int64_t noted_in_region_ = 0;
  // The reads of the run before that are being fetched, and how far each has been.
  size_t begin_ = 0;
  size_t end_ = 0;
  int64_t fetched_ = 0;
  int64_t most_fetched_ = 0;
};

}  // namespace dnnl_ops
