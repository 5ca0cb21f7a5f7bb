// A libFuzzer target for MakeAttrs. Two bytes choose the operator. Each line after them is a byte
// that chooses a key, and then its value. A clear error is a pass.
#include <cstdlib>
#include <stdexcept>

#include "stress/values.h"

namespace dnnl_ops::test {
namespace {

using Dictionary = std::unordered_map<std::string, std::string>;

bool Accepts(const std::string& op, const Dictionary& dictionary) try {
  CountRequiredInputs(MakeAttrs(op, dictionary));
  return true;
} catch (const std::runtime_error& error) {
  if (std::string_view(error.what()).rfind(op, 0) != 0) std::abort();  // It must name the operator.
  return false;
}

void Fuzz(std::string_view bytes) {
  static const std::vector<OperatorInfo> ops = [] {
    std::vector<OperatorInfo> all;
    for (const std::string& name : ListOperators()) all.push_back(DescribeOperator(name));
    return all;
  }();
  if (bytes.size() < 2) return;
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(bytes[at]); };
  const OperatorInfo& op = ops[(byte(0) * 256 + byte(1)) % ops.size()];

  Dictionary dictionary;
  Dice dice(byte(0));
  for (const AttributeInfo& attribute : op.attributes) {
    if (attribute.type.find("; required") != std::string::npos)
      dictionary[attribute.name] = LikelyValue(attribute, {2, 4, 6, 6}, dice);
  }
  for (size_t at = 2; at < bytes.size();) {
    const size_t end = std::min(bytes.find('\n', at + 1), bytes.size());
    const std::string text(bytes.substr(at + 1, end - at - 1));
    const size_t key = byte(at) % (op.attributes.size() + 1);
    dictionary[key < op.attributes.size() ? op.attributes[key].name : text] = text;
    at = end + 1;
  }

  const bool accepted = Accepts(op.name, dictionary);
  for (auto& [key, text] : dictionary) text.insert(0, " ") += "\t";
  if (Accepts(op.name, dictionary) != accepted) std::abort();  // Spaces must change nothing.
}

}  // namespace
}  // namespace dnnl_ops::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dnnl_ops::test::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
