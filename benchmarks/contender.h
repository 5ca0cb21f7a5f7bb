// What each library offers for a problem.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "operators.h"

namespace dnnl_ops::bench {

// One way to do a piece of work, with everything but the work itself done beforehand.
struct Candidate {
  std::function<void()> run;
  // What the latest run computed.
  std::function<std::vector<NDArray>()> results;
  // Runs once, and names the kernels.
  std::function<std::string()> kernels;
  // How long oneDNN took to create the primitive.
  double creation_seconds = 0;
  // Whether this is oneDNN's reference code, which it does not tune.
  bool is_reference = false;
};

// The fastest candidate of each stage is timed, one stage after another. Taken in that order, the
// results of both libraries correspond.
using Stage = std::vector<Candidate>;
using Contender = std::vector<Stage>;

// One stage, with the usual layout first.
Contender Ours(const Problem& problem);

// Has no stage, or an empty one, if oneDNN is absent or lacks the operation.
Contender Peer(const Problem& problem);
// "oneDNN 3.13.4", or nothing.
std::string PeerName();

}  // namespace dnnl_ops::bench
