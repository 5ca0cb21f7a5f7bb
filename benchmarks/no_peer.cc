// Stands where onednn/ would, in a build without oneDNN.
#include "contender.h"

namespace dnnl_ops::bench {

Contender Peer(const Problem& /*problem*/) { return {}; }
std::string PeerName() { return ""; }

}  // namespace dnnl_ops::bench
