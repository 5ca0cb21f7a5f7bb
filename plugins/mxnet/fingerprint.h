// Tells whether memory has changed, at the speed at which it can be read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dnnl_ops::plugin {

struct Bytes {
  const void* data;
  size_t size;
};

// Every byte counts. The key is drawn for each process, so whatever two contents are, they share
// a fingerprint only by a chance near 2^-64.
uint64_t Fingerprint(const std::vector<Bytes>& parts);

// Adds a number to a fingerprint.
uint64_t Combine(uint64_t fingerprint, uint64_t number);

}  // namespace dnnl_ops::plugin
