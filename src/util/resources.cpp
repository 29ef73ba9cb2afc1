#include "util/resources.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "util/file.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// This leaves a margin over a worker that compiles CuTe's headers, which peaks near 700 MiB with its PCH.
constexpr std::uint64_t memory_per_worker = std::uint64_t{1} << 30;

std::vector<int> affinity() {
  cpu_set_t mask;
  const bool known = ::sched_getaffinity(0, sizeof mask, &mask) == 0;
  const long count = known ? CPU_SETSIZE : std::max(1L, ::sysconf(_SC_NPROCESSORS_ONLN));
  std::vector<int> cpus;
  for (int cpu = 0; cpu < count; ++cpu) {
    if (!known || CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

/// Lowers `resources` to the limits of one control group, of either cgroup v1 or v2. Their spellings of "no limit",
/// "max" and "-1", fail to parse as numbers, and so have no effect.
void apply_limits(Resources& resources, const fs::path& group) {
  const auto read = [&](const char* name) { return std::string(trim(read_file_or_empty(group / name))); };
  const auto memory = parse_unsigned(read("memory.max") + read("memory.limit_in_bytes"));
  if (memory && *memory < resources.memory) {
    resources.memory = *memory;
    resources.limited_by = group;
  }
  std::string quota = read("cpu.max");
  if (quota.empty()) quota = read("cpu.cfs_quota_us") + " " + read("cpu.cfs_period_us");
  const auto fields = split(quota, ' ');
  const auto time = parse_unsigned(fields.front());
  const auto period = parse_unsigned(fields.back());
  if (time && period && *period > 0 && *time < *period * static_cast<std::uint64_t>(resources.cores)) {
    resources.cores = static_cast<int>((*time + *period - 1) / *period);
    resources.limited_by = group;
  }
}

}  // namespace

Resources Resources::detect(const fs::path& root) {
  Resources resources;
  resources.cpus = affinity();
  resources.cores = static_cast<int>(resources.cpus.size());
  resources.memory = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));

  const std::string groups = read_file_or_empty(root / "proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');  // ID:CONTROLLERS:PATH
    if (fields.size() < 3) continue;
    const std::string_view controllers = fields[1];
    if (!controllers.empty() && controllers != "memory" && split(controllers, ',').front() != "cpu") continue;
    // The limits of all ancestors apply too. The walk also serves containers, where the group's files are at the root
    // of the mount whatever path /proc gives.
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      apply_limits(resources, mount / group);
      if (group.empty()) break;
    }
  }
  return resources;
}

int Resources::workers() const {
  return static_cast<int>(std::clamp<std::uint64_t>(memory / memory_per_worker, 1, std::max(cores, 1)));
}

}  // namespace preheat
