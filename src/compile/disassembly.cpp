#include "compile/disassembly.hpp"

#include "cuda/binary/formats.hpp"
#include "util/fail.hpp"
#include "util/scope_exit.hpp"

namespace preheat {

std::string disassemble_cubins(std::string_view code, CompileServices& services) {
  const Config& config = services.config();
  const Format format = recognise(code);
  std::vector<std::string> cubins;
  if (format == Format::cubin) cubins.emplace_back(code);
  for (Member& member : members_of(code, format)) {
    if (member.kind.emit == Emit::cubin && !member.code.empty()) cubins.push_back(std::move(member.code));
  }
  if (cubins.empty()) reject("only a cubin has SASS, and this is {} with none", describe(format));
  const fs::path program = find_cuda_program(config, "nvdisasm", config.nvdisasm);
  if (program.empty()) {
    fail(ErrorKind::toolchain,
         "found no nvdisasm; run `pip install nvidia-cuda-nvdisasm`, or name it in PREHEAT_NVDISASM");
  }
  WorkerPool& pool = services.tools_for_programs().pool;
  const std::shared_ptr<WorkerGroup> group = pool.group({.role = Role::tools});
  Task task;
  task.directory = group->new_scratch_folder();
  const ScopeExit clean_up([&] { remove_tree(task.directory); });
  task.command = {program, "--print-code", "input.cubin"};
  std::string sass;
  for (const std::string& cubin : cubins) {
    write_file(fs::path(task.directory) / "input.cubin", cubin);
    const Reply reply = pool.run(group, task, {config.timeout});
    if (reply.outcome != Outcome::compiled)
      throw Error(ErrorKind::crash, "nvdisasm failed: " + reply.cause + reply.log);
    sass += reply.code;
  }
  return sass;
}

}  // namespace preheat
