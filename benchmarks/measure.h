// The measurements.
#pragma once

#include <string>
#include <vector>

#include "contender.h"

namespace dnnl_ops::bench {

struct Measurement {
  Case layer;
  Pass pass = Pass::kForward;
  int threads = 1;
  // Medians. Those of the peer, and the ratio, are zero if it did not run.
  double our_seconds = 0;
  double peer_seconds = 0;
  // The peer's time over ours: the median of the rounds, and their interquartile range over it.
  double ratio = 0;
  double spread = 0;
  // The time that the machine's "fma" or "copy" peak allows, whichever is longer, over ours.
  double peak_share = 0;
  std::string peak;
  // The largest difference between the two results, over the largest value.
  double difference = 0;
  std::string our_kernels;
  std::string peer_kernels;
  bool peer_is_reference = false;
  // Where the peer is dnnl_ops itself: "float32" or "strict math".
  std::string own_peer;
};

// Times warm calls for about `seconds`. Throws, without timing, if the results disagree.
Measurement MeasureSpeed(const Problem& problem, double seconds, double fma_peak);

// Cases in whose text "{}" stands for a batch size or a sequence length.
std::vector<Case> PreparationCases();
// What a size that is new to the process costs: our first call less a warm one, and the creation
// of oneDNN's primitive.
Measurement MeasurePreparation(const Case& pattern);

}  // namespace dnnl_ops::bench
