// Reads one element of an array.
#pragma once

#include <cstdint>
#include <type_traits>

namespace dnnl_ops {

// In other libraries' arrays any byte but 0 is true, whereas a C++ bool may hold only 0 or 1.
template <typename T>
T LoadElement(const T* element) {
  if constexpr (std::is_same_v<T, bool>) {
    return *reinterpret_cast<const uint8_t*>(element) != 0;
  } else {
    return *element;
  }
}

}  // namespace dnnl_ops
