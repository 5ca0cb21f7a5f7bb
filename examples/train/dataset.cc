#include "dataset.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "input_file.h"

namespace train {
namespace {

// The last layer has a weight for every few pixels, so the network suits small images only.
constexpr int64_t kMaxSide = 256;

std::string PlainOrGzipped(const std::string& stem) {
  if (std::filesystem::is_regular_file(stem)) return stem;
  if (std::filesystem::is_regular_file(stem + ".gz")) return stem + ".gz";
  throw std::runtime_error(stem + ": no such file, with or without .gz");
}

// An IDX file of bytes: 0, 0, 8, the rank, a big-endian 32-bit size for each axis, and the values.
class IdxFile {
 public:
  IdxFile(const std::filesystem::path& stem, uint8_t rank) : file_(PlainOrGzipped(stem)) {
    if (Read(4, "header") != std::vector<uint8_t>{0, 0, 8, rank}) {
      Fail("is not an IDX file of bytes with rank " + std::to_string(rank));
    }
    for (int axis = 0; axis < rank; ++axis) {
      int64_t size = 0;
      for (const uint8_t byte : Read(4, "header")) size = size * 256 + byte;
      if (size == 0) Fail("is empty");
      sizes_.push_back(size);
    }
  }

  int64_t Size(int axis) const { return sizes_[axis]; }

  std::vector<uint8_t> ReadValues() {
    size_t count = 1;
    for (const int64_t size : sizes_) count *= size;
    std::vector<uint8_t> values = Read(count, "data");
    // Reading on to the end also makes zlib verify its checksum.
    uint8_t extra = 0;
    if (file_.Read(&extra, 1) != 0) Fail("holds more data than its header says");
    if (file_.IsCutShort()) Fail("is truncated: its checksum is missing");
    return values;
  }

  [[noreturn]] void Fail(const std::string& fault) const { file_.Fail(fault); }

 private:
  // In pieces, so that a wrong header cannot ask for more memory than the file can fill.
  std::vector<uint8_t> Read(size_t count, const std::string& part) {
    constexpr size_t kPieceBytes = 1 << 20;
    std::vector<uint8_t> bytes;
    while (bytes.size() < count) {
      const size_t done = bytes.size();
      const size_t wanted = std::min(count - done, kPieceBytes);
      bytes.resize(done + wanted);
      if (const size_t read = file_.Read(&bytes[done], wanted); read < wanted) {
        Fail("is truncated: its " + part + " ends after " + std::to_string(done + read) + " of " +
             std::to_string(count) + " bytes");
      }
    }
    return bytes;
  }

  InputFile file_;
  std::vector<int64_t> sizes_;
};

std::string SizeText(int64_t height, int64_t width) {
  return std::to_string(height) + "x" + std::to_string(width);
}

int CountClasses(const Images& images) {
  return *std::max_element(images.labels.begin(), images.labels.end()) + 1;
}

// The images must be like `training`, if that is given.
Images ReadImages(const std::filesystem::path& folder, const std::string& set,
                  const Images* training) {
  IdxFile pixels(folder / (set + "-images-idx3-ubyte"), 3);
  IdxFile labels(folder / (set + "-labels-idx1-ubyte"), 1);
  Images images{pixels.Size(1), pixels.Size(2), {}, {}};
  const std::string has_size = "has images of " + SizeText(images.height, images.width);
  if (std::max(images.height, images.width) > kMaxSide) {
    pixels.Fail(has_size + ", and the limit is " + SizeText(kMaxSide, kMaxSide));
  }
  if (training && (images.height != training->height || images.width != training->width)) {
    pixels.Fail(has_size + ", but the training images are " +
                SizeText(training->height, training->width));
  }
  if (labels.Size(0) != pixels.Size(0)) {
    labels.Fail("has " + std::to_string(labels.Size(0)) + " labels for " +
                std::to_string(pixels.Size(0)) + " images");
  }
  images.pixels = pixels.ReadValues();
  images.labels = labels.ReadValues();
  if (training && CountClasses(images) > CountClasses(*training)) {
    labels.Fail("has label " + std::to_string(CountClasses(images) - 1) +
                ", but the training labels end at " + std::to_string(CountClasses(*training) - 1));
  }
  return images;
}

}  // namespace

Dataset ReadDataset(const std::string& folder) {
  if (!std::filesystem::is_directory(folder)) throw std::runtime_error(folder + ": no such folder");
  Dataset dataset;
  dataset.train = ReadImages(folder, "train", nullptr);
  dataset.test = ReadImages(folder, "t10k", &dataset.train);
  dataset.classes = CountClasses(dataset.train);
  return dataset;
}

}  // namespace train
