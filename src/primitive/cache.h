// The one cache of primitives: least recently used, bounded in bytes.
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

#include "primitive/primitive.h"

namespace dnnl_ops {
namespace cache {

struct Built {
  std::unique_ptr<const Primitive> primitive;
  const char* name;
  Accuracy accuracy;
};

struct Request {
  const void* list;  // The implementation list's address tells kinds of primitive apart.
  const void* desc;
  size_t desc_bytes;
  Built (*build)(const Request& request, Target target);
};

std::shared_ptr<const Primitive> Fetch(const Request& request);
const char* Accepted(const char* name, Engine engine, Target target);
void Declined(const char* name, const char* reason);
[[noreturn]] void AllDeclined();

template <typename Interface, size_t kCount>
Built BuildFirstAccepting(const Request& request, Target target) {
  const auto* list = static_cast<const Implementation<Interface>*>(request.list);
  const auto& desc = *static_cast<const typename Interface::Desc*>(request.desc);
  for (size_t i = 0; i < kCount; ++i) {
    const Target own = TargetOf(list[i].engine, target);
    Attempt<Interface> attempt = list[i].try_create(desc, own);
    if (attempt.primitive) {
      return {std::move(attempt.primitive), Accepted(list[i].name, list[i].engine, own),
              list[i].accuracy};
    }
    Declined(list[i].name, attempt.reason);
  }
  AllDeclined();
}

}  // namespace cache

// The primitive for `desc` on the current ISA, from the first implementation that accepts it.
// A hit takes no lock and allocates nothing. The kernel's name is noted for LastKernels().
// The descriptor's bytes are the key, so it holds all that shapes the primitive and has no padding;
// values that shape nothing, such as a slope, are arguments of the run instead.
template <typename Interface, size_t kCount>
std::shared_ptr<const Interface> GetPrimitive(const typename Interface::Desc& desc,
                                              const Implementation<Interface> (&list)[kCount]) {
  static_assert(std::has_unique_object_representations_v<typename Interface::Desc>);
  static_assert(sizeof(desc) % 4 == 0);
  auto found =
      cache::Fetch({list, &desc, sizeof(desc), &cache::BuildFirstAccepting<Interface, kCount>});
  const auto* primitive = static_cast<const Interface*>(found.get());
  return {std::move(found), primitive};
}

}  // namespace dnnl_ops
