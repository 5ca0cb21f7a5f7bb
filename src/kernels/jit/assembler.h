// What the code generators share. For *.x86.cc files only.
#pragma once

#include <xbyak/xbyak.h>

#include "runtime/executable_memory.h"
#include "runtime/memory.h"
#include "runtime/target.h"

namespace dnnl_ops::jit {

constexpr int kFloatBytes = 4;
constexpr int kWordBytes = 8;
constexpr int kLineBytes = kCacheLineBytes;

// Xbyak aligns by address, so the draft is aligned as the published copy will be.
struct Draft {
  Buffer draft{size_t{64} << 10};
};

// Writes System V functions of one pointer argument, for AVX2 or AVX-512.
class Assembler : private Draft, public Xbyak::CodeGenerator {
 public:
  explicit Assembler(Isa isa)
      : CodeGenerator(draft.bytes(), draft.data()),
        wide_(isa == Isa::kAvx512),
        lanes_(VectorLanes(isa)) {
    setDefaultJmpNEAR(true);
  }

  // Null if the system refuses executable memory.
  uint8_t* Publish() const { return static_cast<uint8_t*>(PublishCode(getCode(), getSize())); }

 protected:
  static int Bytes(int64_t floats) { return static_cast<int>(floats * kFloatBytes); }

  Xbyak::Xmm Vector(int index) const {
    return wide_ ? Xbyak::Xmm(Xbyak::Zmm(index)) : Xbyak::Xmm(Xbyak::Ymm(index));
  }

  void LoadBytes(const Xbyak::Reg64& to, const Xbyak::Address& floats) {
    mov(to, floats);
    shl(to, 2);
  }

  // Calls store_all(clamp), which must call clamp(value) just before it stores each value: on Zen 3
  // an unbroken run of a dozen stores holds up what follows for 30 cycles. rax points at the two
  // bounds, and vector registers `spare` and the next are free. NaN stays, as the second operand.
  template <typename StoreAll>
  void StoreClamped(int spare, const StoreAll& store_all) {
    constexpr uint32_t kInfinityBits = 0x7f800000;
    const Xbyak::Xmm low = Vector(spare);
    const Xbyak::Xmm high = Vector(spare + 1);
    Xbyak::Label both, done;
    vbroadcastss(low, ptr[rax]);
    cmp(dword[rax + kFloatBytes], kInfinityBits);
    jne(both);
    store_all([&](const Xbyak::Xmm& value) { vmaxps(value, low, value); });
    jmp(done);
    L(both);
    vbroadcastss(high, ptr[rax + kFloatBytes]);
    store_all([&](const Xbyak::Xmm& value) {
      vmaxps(value, low, value);
      vminps(value, high, value);
    });
    L(done);
  }

  // Frees every general register but rsp.
  void SaveRegisters() {
    for (const Xbyak::Reg64& saved : {rbx, rbp, r12, r13, r14, r15}) push(saved);
  }

  void RestoreAndReturn() {
    for (const Xbyak::Reg64& saved : {r15, r14, r13, r12, rbp, rbx}) pop(saved);
    vzeroupper();
    ret();
  }

  const bool wide_;
  const int lanes_;
  const Xbyak::Reg64 args_ = rdi;
};

}  // namespace dnnl_ops::jit
