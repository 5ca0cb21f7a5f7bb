// Tests may run under qemu-user, which tests/ports/emulate.sh tells them.
#pragma once

#include <cstdlib>
#include <string>

namespace dnnl_ops::test {

// What must precede a program on a command line. Empty on a real CPU.
inline std::string EmulatorCommand() {
  const char* command = std::getenv("DNNL_OPS_TEST_EMULATOR");
  return command != nullptr ? command : "";
}

inline bool UnderEmulator() { return !EmulatorCommand().empty(); }

}  // namespace dnnl_ops::test
