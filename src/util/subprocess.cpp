#include "util/subprocess.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "util/fail.hpp"

namespace preheat {
namespace {

/// Uses `posix_spawn`, because `fork` would copy the page tables of a caller that may be huge, and run its fork
/// handlers. Returns 0 or an error number.
int spawn(pid_t& pid, char* const* argv, char* const* envp, int channel) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, channel, Subprocess::channel_fd);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int error = ::posix_spawn(&pid, argv[0], &actions, &attributes, argv, envp);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Subprocess::Subprocess(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                       const std::vector<std::string>& environment) {
  std::vector<char*> argv{const_cast<char*>(program.c_str())};
  std::vector<char*> envp;
  append_pointers(argv, arguments);
  append_pointers(envp, environment);
  auto [ours, theirs] = Channel::pair();
  if (const int error = spawn(pid_, argv.data(), envp.data(), theirs.fd()); error != 0) {
    fail(ErrorKind::toolchain, "cannot start {}: {}", program.native(), describe_errno(error));
  }
  channel_ = std::move(ours);
}

Subprocess::~Subprocess() {
  channel_.hang_up();
  // Watch the channel, not the process ID, to learn that it has exited. The caller may have reaped the process with a
  // `wait` of its own, and the ID may have been reused.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (!channel_.wait(std::chrono::milliseconds(100)) || channel_.receive()) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    ::kill(-pid_, SIGKILL);
    break;
  }
  reap();
}

void Subprocess::reap() {
  while (!reaped_ && ::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
  reaped_ = true;
}

void append_pointers(std::vector<char*>& pointers, const std::vector<std::string>& strings) {
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("got signal {} ({}){}", signal, ::strsignal(signal),
                     signal == SIGKILL ? ", perhaps for want of memory" : "");
}

namespace {

std::filesystem::path find_own_directory() {
  Dl_info info{};
  link_map* object = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_directory), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool in_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(in_library ? object->l_name : "/proc/self/exe", ignored).parent_path();
}

// This runs when the code is loaded, because `dladdr1` takes the dynamic loader's lock. Later, a thread that compiles
// from a library's constructor may hold that lock while it waits for one of our threads.
[[gnu::constructor]] void remember_own_directory() { own_directory(); }

}  // namespace

std::filesystem::path own_directory() {
  static const auto* const directory = new std::filesystem::path(find_own_directory());
  return *directory;
}

}  // namespace preheat
