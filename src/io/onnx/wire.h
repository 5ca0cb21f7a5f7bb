// Reading protobuf messages. A field of an unexpected wire type is skipped like an unknown one.
#pragma once

#include <protozero/pbf_reader.hpp>

#include <string_view>
#include <type_traits>
#include <vector>

namespace dnnl_ops::io::onnx {

class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  // Moves to the next field, whether or not this one was read.
  bool Next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }

  // Each reads the field, and says so, if it has this number.
  bool Read(uint32_t number, std::string_view* bytes) {
    if (!Take(number, Type::length_delimited)) return false;
    const protozero::data_view view = reader_.get_view();
    *bytes = {view.data(), view.size()};
    return true;
  }
  bool Read(uint32_t number, int64_t* value) {
    return Take(number, Type::varint) && (*value = reader_.get_int64(), true);
  }
  bool Read(uint32_t number, float* value) {
    return Take(number, Type::fixed32) && (*value = reader_.get_float(), true);
  }
  bool Read(uint32_t number, double* value) {
    return Take(number, Type::fixed64) && (*value = reader_.get_double(), true);
  }
  // For repeated fields, packed or not.
  template <typename T>
  bool Read(uint32_t number, std::vector<T>* values) {
    if (T value{}; Read(number, &value)) {
      values->push_back(value);
      return true;
    }
    if (!Take(number, Type::length_delimited)) return false;
    const auto append = [&](const auto& packed) {
      std::copy(packed.begin(), packed.end(), std::back_inserter(*values));
    };
    if constexpr (std::is_same_v<T, int64_t>) append(reader_.get_packed_int64());
    if constexpr (std::is_same_v<T, float>) append(reader_.get_packed_float());
    if constexpr (std::is_same_v<T, double>) append(reader_.get_packed_double());
    return true;
  }

 private:
  using Type = protozero::pbf_wire_type;

  bool Take(uint32_t number, Type type) {
    if (!unread_ || reader_.tag() != number || reader_.wire_type() != type) return false;
    unread_ = false;
    return true;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

// The last field of that number which holds bytes or a message. Its data() is null if there is
// none.
inline std::string_view FieldOf(std::string_view bytes, uint32_t number) {
  std::string_view field;
  for (Message message(bytes); message.Next();) message.Read(number, &field);
  return field;
}

}  // namespace dnnl_ops::io::onnx
