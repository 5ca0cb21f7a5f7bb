// What the code generators share. For *.x86.cc files only.
#pragma once

#include <xbyak/xbyak.h>

#include "runtime/cpu.h"
#include "runtime/executable_memory.h"
#include "runtime/memory.h"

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

  // Clamps the first `count` vector registers, unless the pointer to the two bounds is null. NaN
  // stays, as the second operand. It uses rax and the next vector register.
  void ClampVectors(int count, const Xbyak::Address& bounds) {
    Xbyak::Label done;
    mov(rax, bounds);
    test(rax, rax);
    jz(done);
    vbroadcastss(Vector(count), ptr[rax]);
    for (int i = 0; i < count; ++i) vmaxps(Vector(i), Vector(count), Vector(i));
    constexpr uint32_t kInfinityBits = 0x7f800000;
    cmp(dword[rax + kFloatBytes], kInfinityBits);
    je(done);
    vbroadcastss(Vector(count), ptr[rax + kFloatBytes]);
    for (int i = 0; i < count; ++i) vminps(Vector(i), Vector(count), Vector(i));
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
