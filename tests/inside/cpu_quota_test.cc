// A container's CPU quota, from files as each kind of container has them.
#include "runtime/cpu_quota.h"

#include "networks/folder.h"

namespace dnnl_ops::test {
namespace {

class Quota : public testing::Test {
 protected:
  void Describe(const std::string& groups, const std::string& mounts) const {
    root_.Write("proc/self/cgroup", groups);
    root_.Write("proc/self/mountinfo", "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts);
  }
  void Set(const std::string& file, const std::string& text) const {
    root_.Write("sys/fs/cgroup/" + file, text + "\n");
  }
  // 0 for none.
  int64_t Cpus() const { return CpuQuota(root_.Path("")).value_or(0); }

 private:
  Folder root_;
};

constexpr const char* kVersion2 = "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

TEST_F(Quota, OfVersion2IsRoundedUp) {
  EXPECT_EQ(Cpus(), 0);
  Describe("0::/\n", kVersion2);
  const std::pair<const char*, int64_t> cases[] = {{"200000 100000", 2},
                                                   {"250000 100000", 3},
                                                   {"1000 100000", 1},
                                                   {"max 100000", 0},
                                                   {"", 0},
                                                   {"100000 0", 0},
                                                   {"100000", 0},
                                                   {"1x 1", 0},
                                                   {"9223372036854775807 1", INT64_MAX}};
  for (const auto& [text, cpus] : cases) {
    Set("cpu.max", text);
    EXPECT_EQ(Cpus(), cpus) << text;
  }
}

TEST_F(Quota, IsTheLeastOnTheWayToTheTop) {
  Describe("0::/pods/a:b/worker\n", kVersion2);
  Set("pods/a:b/worker/cpu.max", "max 100000");
  Set("pods/a:b/cpu.max", "800000 100000");
  Set("pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(Cpus(), 8);
  Set("pods/cpu.max", "400000 100000");
  EXPECT_EQ(Cpus(), 4);
}

TEST_F(Quota, OfVersion1WhereOnlyTheOwnGroupIsMounted) {
  Describe(
      "5:cpuset:/other\n4:cpu,cpuacct:/docker/a b\n0::/\n",
      "31 22 0:27 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
      "32 22 0:28 /docker/a\\040b /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
      "33 22 0:28 /docker/a /sys/fs/cgroup/foreign ro - cgroup cgroup rw,cpu,cpuacct\n"
      "34 22 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  for (const std::string folder : {"cpuset", "cpu,cpuacct", "foreign"}) {
    Set(folder + "/cpu.cfs_period_us", "50000");
    Set(folder + "/cpu.cfs_quota_us", "50000");
  }
  Set("cpu,cpuacct/cpu.cfs_quota_us", "150000");
  EXPECT_EQ(Cpus(), 3);
  Set("cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(Cpus(), 0);
}

}  // namespace
}  // namespace dnnl_ops::test
