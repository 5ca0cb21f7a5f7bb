#include "operator/host/loans.h"

#include <cstring>

#include "ndarray/array.h"

namespace dnnl_ops {

using detail::ArrayBridge;

void Loans::Lend(const void* memory, const Layout& layout, int dtype) {
  const std::shared_ptr<Buffer>& owner =
      owners_.emplace_back(memory != nullptr ? std::make_shared<Buffer>() : nullptr);
  arrays_.push_back(owner ? NDArray::Wrap(const_cast<void*>(memory), layout, dtype, owner)
                          : NDArray(layout, dtype));
}

void Loans::LendNothing() {
  owners_.emplace_back();
  arrays_.emplace_back();
}

void Loans::End() {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (!owners_[i] || ArrayBridge::IsSoleOwner(arrays_[i])) continue;
    Storage& storage = ArrayBridge::Find(arrays_[i])->storage();
    const auto bytes = static_cast<size_t>(storage.data_end() - storage.data());
    *owners_[i] = Buffer(bytes);
    storage.Repoint(static_cast<char*>(std::memcpy(owners_[i]->data(), storage.data(), bytes)));
  }
}

}  // namespace dnnl_ops
