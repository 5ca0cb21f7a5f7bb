// A primitive is a kernel planned for one problem. It is immutable, so threads share it.
#pragma once

#include <cstddef>
#include <memory>

#include "kernels/dispatch.h"

namespace dnnl_ops {

class Primitive {
 public:
  Primitive() = default;
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;
  virtual ~Primitive() = default;

  // What the cache charges for it. Primitives that hold tables add their size.
  virtual size_t bytes() const { return 1024; }
};

// An implementation's answer: a primitive, or its reason for declining.
template <typename Interface>
struct Attempt {
  template <typename Derived>
  Attempt(std::unique_ptr<Derived> made) : primitive(std::move(made)) {}
  Attempt(const char* why) : reason(why) {}

  std::unique_ptr<Interface> primitive;
  const char* reason = nullptr;
};

// What an implementation computes with. It decides the end of the kernel's name.
enum class Engine {
  kScalar,     // "name"
  kVector,     // "name:simd:avx2"
  kGenerated,  // "name:jit:avx2", or as kVector where no code is generated
  kIntegers,   // As kVector, for products of bytes and words.
};

// SVE has no widening product of words, and its cores of 256 bits multiply as many bytes in a cycle
// with NEON. So integers are left to NEON.
inline Target TargetOf(Engine engine, Target target) {
  if (engine == Engine::kIntegers && target.isa == Isa::kSve256) target.isa = Isa::kNeon;
  return target;
}

// An entry of an implementation list. Lists go best first, and the last takes every valid problem.
template <typename Interface>
struct Implementation {
  const char* name;
  Engine engine;
  Attempt<Interface> (*try_create)(const typename Interface::Desc& desc, Target target);
  Accuracy accuracy = Accuracy::kRounding;
};

}  // namespace dnnl_ops
