#include "cases.h"

#include <algorithm>
#include <charconv>
#include <fstream>

#include <sstream>
#include <stdexcept>

namespace dnnl_ops::bench {
namespace {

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

int ParseType(const std::string& name) {
  for (const int dtype : {kFloat32, kFloat64, kFloat16, kBfloat16, kFloat8E5M2, kFloat8E4M3, kInt8,
                          kUint8, kInt32, kInt64, kBool}) {
    if (name == TypeName(dtype)) return dtype;
  }
  throw std::runtime_error("'" + name + "' is not the name of a type");
}

void SetOption(const std::string& key, const std::string& value, Case& layer) {
  if (key == "@types") {
    layer.types.clear();
    for (const std::string& name : Split(value, ',')) layer.types.push_back(ParseType(name));
  } else if (key == "@versus" && value == "float32") {
    layer.versus_float32 = true;
  } else if (key == "@outliers") {
    layer.pixels_per_outlier = static_cast<dim_t>(ParseShape(value).Size());
  } else if (key == "@mode" && (value == "train" || value == "inference")) {
    (value == "train" ? layer.trains : layer.forward_only) = true;
  } else {
    throw std::runtime_error(
        "'" + key + "=" + value +
        "' is none of @types=..., @versus=float32, @outliers=..., @mode=train and @mode=inference");
  }
}

template <typename T>
std::vector<T> Padded(std::vector<T> listed, const Case& layer, const T& unknown,
                      const char* what) {
  const size_t inputs = ListInputs(layer.attrs).size();
  if (listed.size() > inputs) {
    throw std::runtime_error("expected " + std::to_string(inputs) + " input " + what +
                             "(s), found " + std::to_string(listed.size()));
  }
  listed.resize(inputs, unknown);
  return listed;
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
  ArrayShapes shapes{Padded(layer.shapes, layer, TShape::Unknown(), "shape"), {}};
  shapes.outputs = InferShape(layer.attrs, &shapes.inputs);
  return shapes;
}

ArrayTypes TypesOf(const Case& layer) {
  // The last listed type stands for the other inputs whose shapes are listed.
  std::vector<int> listed = layer.types;
  listed.resize(std::max(listed.size(), layer.shapes.size()), listed.back());
  ArrayTypes types{Padded(listed, layer, -1, "type"), {}};
  types.outputs = InferType(layer.attrs, &types.inputs);
  return types;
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
  layer.op = DescribeOperator(words[2]).name;
  for (const std::string& shape : Split(words[3], ',')) layer.shapes.push_back(ParseShape(shape));

  std::unordered_map<std::string, std::string> attributes;
  for (size_t index = 4; index < words.size(); ++index) {
    const std::vector<std::string> pair = Split(words[index], '=');
    if (pair.size() != 2) {
      throw std::runtime_error("'" + words[index] + "' is not key=value (values hold no spaces)");
    }
    if (words[index][0] == '@') {
      SetOption(pair[0], pair[1], layer);
    } else if (!attributes.emplace(pair[0], pair[1]).second) {
      throw std::runtime_error("attribute '" + pair[0] + "' is given twice");
    }
  }
  layer.attrs = MakeAttrs(words[2], attributes);
  ShapesOf(layer);
  TypesOf(layer);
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
