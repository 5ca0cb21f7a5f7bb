// Grey images with labels, from the IDX files of MNIST and its kin.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace train {

struct Images {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> labels;

  int64_t Count() const { return static_cast<int64_t>(labels.size()); }
};

struct Dataset {
  Images train;
  Images test;
  int classes = 0;
};

// Reads {train,t10k}-images-idx3-ubyte and {train,t10k}-labels-idx1-ubyte, each with or without
// ".gz". Throws std::runtime_error, naming the file and its fault.
Dataset ReadDataset(const std::string& folder);

}  // namespace train
