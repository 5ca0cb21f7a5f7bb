#include "runtime/cpu_quota.h"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/text.h"

namespace dnnl_ops {
namespace {

// Empty if it cannot be read.
std::string FileText(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  std::string text;
  char part[4096];
  while (const size_t count = file ? std::fread(part, 1, sizeof(part), file.get()) : 0) {
    text.append(part, count);
  }
  return text;
}

// The mount table writes a space as \040, and a backslash as \134.
std::string Unescaped(std::string_view path) {
  std::string plain;
  for (size_t at = 0; at < path.size(); ++at) {
    char letter = path[at];
    if (letter == '\\' && at + 3 < path.size()) {
      std::from_chars(&path[at + 1], &path[at + 1] + 3, letter, 8);
      at += 3;
    }
    plain += letter;
  }
  return plain;
}

bool ListsCpu(std::string_view controllers) {
  const std::vector<std::string_view> names = Split(controllers, ',');
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

// The process's group, from lines such as "4:cpu,cpuacct:/path". Version 2 names no controller.
std::string GroupOf(std::string_view memberships, bool version_2) {
  for (const std::string_view line : Split(memberships, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() >= 3 && (version_2 ? fields[1].empty() : ListsCpu(fields[1])))
      return std::string(line.substr(fields[0].size() + fields[1].size() + 2));
  }
  return "";
}

// No limit reads "max" in version 2, and -1 in version 1.
std::optional<int64_t> QuotaIn(const std::string& folder, bool version_2) {
  const std::string text = version_2 ? FileText(folder + "/cpu.max")
                                     : FileText(folder + "/cpu.cfs_quota_us") + " " +
                                           FileText(folder + "/cpu.cfs_period_us");
  const std::vector<std::string_view> words = Split(text, ' ');
  int64_t quota = 0;
  int64_t period = 0;
  if (words.size() != 2 || !ParseWhole(Trim(words[0]), quota) ||
      !ParseWhole(Trim(words[1]), period) || quota <= 0 || period <= 0)
    return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<int64_t> CpuQuota(const std::string& root) {
  const std::string memberships = FileText(root + "/proc/self/cgroup");
  const std::string mounts = FileText(root + "/proc/self/mountinfo");
  std::optional<int64_t> least;
  for (const std::string_view line : Split(mounts, '\n')) {
    // Three numbers, the group at the mount's top, the mount point, ..., type, source, options.
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool version_2 = type == "cgroup2";
    if (!version_2 && !(type == "cgroup" && ListsCpu(fields.back()))) continue;

    const std::string top = fields[3] == "/" ? "" : Unescaped(fields[3]);
    const std::string group = GroupOf(memberships, version_2) + "/";
    if (group.rfind(top + "/", 0) != 0) continue;
    // Each group above the process's own limits it too.
    for (std::string below = group.substr(top.size()); !below.empty();) {
      below.erase(below.rfind('/'));
      const auto quota = QuotaIn(root + Unescaped(fields[4]).append(below), version_2);
      if (quota && (!least || *quota < *least)) least = quota;
    }
  }
  return least;
}

}  // namespace dnnl_ops
