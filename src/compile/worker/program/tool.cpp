#include "compile/worker/program/tool.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/fail.hpp"
#include "util/subprocess.hpp"

namespace preheat {

Reply run_tool(const Task& task) {
  const Fd output(::memfd_create("stdout", MFD_CLOEXEC));
  const Fd errors(::memfd_create("stderr", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  std::vector<char*> argv;
  std::vector<char*> envp;
  append_pointers(argv, task.command);
  append_pointers(envp, task.environment);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), envp.data());
  ::posix_spawn_file_actions_destroy(&actions);

  Reply reply;
  int status = 0;
  if (error != 0 || ::waitpid(pid, &status, 0) != pid) {
    reply.cause = fmt::format("cannot start {}: {}", argv[0], describe_errno(error != 0 ? error : errno));
    return reply;
  }
  if (WIFEXITED(status)) reply.outcome = status == 0 ? Outcome::compiled : Outcome::rejected;
  if (!WIFEXITED(status)) reply.cause = "it " + describe_exit(status);
  reply.code = read_part(output, 0, 1 << 30);
  reply.log = read_part(errors, 0, 16 << 20);
  return reply;
}

}  // namespace preheat
