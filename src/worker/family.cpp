#include "worker/family.hpp"

#include "base/count.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/private_files.hpp"
#include "base/serial.hpp"
#include "worker/launcher.hpp"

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

Family::Family(const Config& config, const Toolchain& toolchain, FamilyKind kind)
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

Family::~Family() {
  parent_.reset();
  if (!private_dir_.empty()) remove_tree(private_dir_);  // The parent worker has, unless it was killed.
}

const Hello& Family::hello(const Vigil& vigil) {
  const std::scoped_lock lock(hello_mutex_);
  if (!hello_) {
    try {
      // Not on the request's terms, since other requests wait behind it: loading NVRTC from a slow disk takes a while.
      hello_ = deserialise<Hello>(first_answer(*parent_, program_, {Seconds(120), nullptr, vigil.heartbeat}))
                   .value_or(Hello{});
    } catch (const Error& error) {
      hello_.emplace().error = error.message();
    }
    broken_ = !hello_->error.empty();
    greeted_ = true;
  }
  if (!hello_->error.empty()) fail(ErrorKind::toolchain, "{}", hello_->error);
  return *hello_;
}

Channel Family::fork_worker() {
  auto [ours, theirs] = Channel::pair();
  if (!parent_->channel().send_channel(theirs)) broken_ = true;  // The task then finds its channel closed.
  count(&Counters::workers_started);
  return std::move(ours);
}

fs::path Family::new_scratch_folder() const {
  fs::path folder = private_dir_ / random_name();
  if (private_dir_.empty() || ::mkdir(folder.c_str(), 0700) != 0)
    fail(ErrorKind::system, "cannot make a temporary folder; set TMPDIR to a directory that can be written");
  return folder;
}

bool Family::alive() {
  // After its hello the parent says nothing more, so anything to read is its end.
  return !broken_ && !(greeted_ && parent_->channel().wait(std::chrono::milliseconds(0)));
}

}  // namespace preheat
