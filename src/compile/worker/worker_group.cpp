#include "compile/worker/worker_group.hpp"

#include "compile/worker/launcher.hpp"
#include "util/count.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/private_files.hpp"
#include "util/serial.hpp"

namespace preheat {
namespace {

fs::path make_private_dir(const Config& config) {
  for (const fs::path& parent : {temporary_directory(), config.cache_dir}) {
    fs::path path = parent / ("preheat-" + random_name());
    if (!parent.empty() && ::mkdir(path.c_str(), 0700) == 0) return path;
  }
  return {};
}

}  // namespace

WorkerGroup::WorkerGroup(const Config& config, const Toolchain& toolchain, WorkerGroupKind kind)
    : kind_(std::move(kind)),
      program_(find_worker(config)),
      parent_(start_parent_worker(program_, kind_.environment, !config.pinned.library.empty())) {
  if (kind_.pch == PchMode::process || kind_.role == Role::tools) private_dir_ = make_private_dir(config);
  const Setup setup{.role = kind_.role,
                    .library = kind_.role == Role::linker ? toolchain.cuda.nvjitlink : toolchain.cuda.nvrtc,
                    .builtins_dir = toolchain.cuda.builtins.parent_path(),
                    .heap_size = kind_.pch == PchMode::off ? 0 : kind_.heap_size,
                    .pin_heap = kind_.pch == PchMode::automatic,
                    .private_dir = private_dir_,
                    .memory_limit = config.worker_memory};
  broken_ = !parent_->channel().send(serialise(setup));
}

WorkerGroup::~WorkerGroup() {
  parent_.reset();
  if (!private_dir_.empty()) remove_tree(private_dir_);  // A parent worker that was killed has left it.
}

const WorkerInfo& WorkerGroup::info(const WaitOptions& wait_options) {
  const std::scoped_lock lock(info_mutex_);
  if (!info_) {
    try {
      // The outcome is kept for every request that uses this group, so one request's time-out or cancellation must not
      // decide it. The limit is generous because loading NVRTC from a slow disk takes a while.
      info_ = deserialise<WorkerInfo>(
                  receive_handshake(*parent_, program_, {Seconds(120), nullptr, wait_options.heartbeat}))
                  .value_or(WorkerInfo{});
    } catch (const Error& error) {
      info_.emplace().error = error.message();
    }
    broken_ = !info_->error.empty();
    ready_ = true;
  }
  if (!info_->error.empty()) fail(ErrorKind::toolchain, "{}", info_->error);
  return *info_;
}

Channel WorkerGroup::fork_worker() {
  auto [ours, theirs] = Channel::pair();
  if (!parent_->channel().send_channel(theirs)) broken_ = true;  // The task then finds its channel closed.
  count(&Counters::workers_started);
  return std::move(ours);
}

fs::path WorkerGroup::new_scratch_folder() const {
  fs::path folder = private_dir_ / random_name();
  if (private_dir_.empty() || ::mkdir(folder.c_str(), 0700) != 0)
    fail(ErrorKind::system, "cannot make a temporary folder; set TMPDIR to a directory that can be written");
  return folder;
}

bool WorkerGroup::alive() {
  // The parent sends nothing after its `WorkerInfo`, so a readable channel means that it has exited.
  return !broken_ && !(ready_ && parent_->channel().wait(std::chrono::milliseconds(0)));
}

}  // namespace preheat
