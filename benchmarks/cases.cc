#include "cases.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>

namespace dnnl_ops::bench {
namespace {

Kind KindOf(const std::string& op) {
  static const std::map<std::string, Kind> kinds = {{"Convolution", Kind::kConvolution},
                                                    {"Deconvolution", Kind::kDeconvolution},
                                                    {"FullyConnected", Kind::kFullyConnected},
                                                    {"batch_dot", Kind::kBatchDot},
                                                    {"Activation", Kind::kActivation},
                                                    {"LeakyReLU", Kind::kLeakyRelu},
                                                    {"softmax", Kind::kSoftmax},
                                                    {"log_softmax", Kind::kLogSoftmax},
                                                    {"LayerNorm", Kind::kLayerNorm},
                                                    {"transpose", Kind::kTranspose},
                                                    {"Concat", Kind::kConcat},
                                                    {"add_n", Kind::kSum}};
  if (const auto found = kinds.find(op); found != kinds.end()) return found->second;
  std::string known;
  for (const auto& entry : kinds) known += " " + entry.first;
  throw std::runtime_error("operator '" + op + "' is not one of" + known);
}

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

TShape ParseShape(const std::string& text) {
  TShape shape;
  for (const std::string& part : Split(text, 'x')) {
    dim_t size = 0;
    const char* end = part.data() + part.size();
    if (std::from_chars(part.data(), end, size).ptr != end || size < 1) {
      throw std::runtime_error("'" + text + "' is not a shape of positive sizes, such as 8x64");
    }
    shape.push_back(size);
  }
  return shape;
}

std::vector<std::string> WordsBeforeComment(const std::string& line) {
  std::istringstream stream(line.substr(0, line.find('#')));
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

}  // namespace

size_t ArrayShapes::LargestSize() const {
  size_t largest = outputs[0].Size();
  for (const TShape& shape : inputs) largest = std::max(largest, shape.Size());
  return largest;
}

ArrayShapes ShapesOf(const Case& layer) {
  const bool has_weights = layer.IsConvolution() || layer.kind == Kind::kFullyConnected ||
                           layer.kind == Kind::kLayerNorm;
  const size_t inputs = ListInputs(layer.attrs).size();
  const size_t expected = has_weights ? 1 : inputs;
  if (layer.shapes.size() != expected) {
    throw std::runtime_error("expected " + std::to_string(expected) + " input shape(s), found " +
                             std::to_string(layer.shapes.size()));
  }
  ArrayShapes shapes{layer.shapes, {}};
  shapes.inputs.resize(inputs, TShape::Unknown());
  shapes.outputs = InferShape(layer.attrs, &shapes.inputs);
  return shapes;
}

Case ParseCase(const std::string& line) {
  const std::vector<std::string> words = WordsBeforeComment(line);
  Case layer;
  for (const std::string& word : words) layer.text += (layer.text.empty() ? "" : " ") + word;
  if (!std::all_of(layer.text.begin(), layer.text.end(),
                   [](char letter) { return letter >= ' ' && letter <= '~'; })) {
    throw std::runtime_error("outside comments, only printable ASCII is allowed");
  }
  if (words.size() < 4) {
    throw std::runtime_error("expected: family name operator shapes [key=value ...]");
  }
  layer.family = words[0];
  layer.name = words[1];
  layer.kind = KindOf(words[2]);
  for (const std::string& shape : Split(words[3], ',')) layer.shapes.push_back(ParseShape(shape));

  std::unordered_map<std::string, std::string> attributes;
  for (size_t index = 4; index < words.size(); ++index) {
    const std::vector<std::string> pair = Split(words[index], '=');
    if (pair.size() != 2) {
      throw std::runtime_error("'" + words[index] + "' is not key=value (values hold no spaces)");
    }
    if (!attributes.emplace(pair[0], pair[1]).second) {
      throw std::runtime_error("attribute '" + pair[0] + "' is given twice");
    }
  }
  layer.attrs = MakeAttrs(words[2], attributes);
  ShapesOf(layer);
  return layer;
}

std::vector<Case> ReadCases(const std::string& path) {
  const std::string byte_order_mark = "\xEF\xBB\xBF";
  std::ifstream file(path);
  std::vector<Case> cases;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (number == 1 && line.rfind(byte_order_mark, 0) == 0) line.erase(0, byte_order_mark.size());
    if (WordsBeforeComment(line).empty()) continue;
    try {
      cases.push_back(ParseCase(line));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(path + ":" + std::to_string(number) + ": " + error.what());
    }
  }
  if (!file.eof()) throw std::runtime_error(path + ": cannot be read");
  if (cases.empty()) throw std::runtime_error(path + ": holds no case");
  return cases;
}

Case WithBatch(Case layer, dim_t batch) {
  for (TShape& shape : layer.shapes) shape[0] = batch;
  return layer;
}

}  // namespace dnnl_ops::bench
