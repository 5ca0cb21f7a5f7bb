// Cache sizes as Linux describes them where no instruction tells.
#include "runtime/cpu.h"

#include "networks/folder.h"

namespace dnnl_ops::test {
namespace {

struct Cache {
  const char* level;
  const char* type;
  const char* size;
};

Tuning CpuWith(std::initializer_list<Cache> caches) {
  const Folder folder;
  int count = 0;
  for (const Cache& cache : caches) {
    const std::string index = "index" + std::to_string(count++);
    folder.Write(index + "/level", cache.level);
    folder.Write(index + "/type", cache.type);
    if (cache.size != nullptr) folder.Write(index + "/size", cache.size);
  }
  Tuning cpu;
  ReadCacheSizes(folder.Path("").c_str(), &cpu);
  return cpu;
}

TEST(CacheSizes, AreThoseOfTheDataCaches) {
  const Tuning cpu = CpuWith({{"1\n", "Data\n", "64K\n"},
                              {"1\n", "Instruction\n", "96K\n"},
                              {"2\n", "Unified\n", "1024K\n"},
                              {"3\n", "Unified\n", "16384K\n"}});
  EXPECT_EQ(cpu.l1_bytes, 64 << 10);
  EXPECT_EQ(cpu.l2_bytes, 1 << 20);
  EXPECT_EQ(cpu.l3_bytes, 16 << 20);
}

TEST(CacheSizes, AreBoundedOrLeftAtTheDefaults) {
  const Tuning cpu = CpuWith({{"1\n", "Data\n", nullptr}, {"2\n", "Unified\n", "12288K\n"}});
  EXPECT_EQ(cpu.l1_bytes, Tuning().l1_bytes);
  EXPECT_EQ(cpu.l2_bytes, 2 << 20);
  EXPECT_EQ(cpu.l3_bytes, Tuning().l3_bytes);
  EXPECT_EQ(CpuWith({}).l2_bytes, Tuning().l2_bytes);
}

}  // namespace
}  // namespace dnnl_ops::test
