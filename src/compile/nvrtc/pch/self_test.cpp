#include "compile/nvrtc/pch/self_test.hpp"

#include <algorithm>
#include <array>

#include "compile/request/log.hpp"
#include "compile/worker/name_table.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

// State of many kinds for a PCH to carry, and every way there is of reading a macro.
/// This header gives a PCH many kinds of state to carry, and reads a macro in each way that there is. `inner` is
/// overloaded again in `test_body`, which catches a PCH that has instantiated `outer` too early.
constexpr std::string_view test_header = R"(#pragma once
#include <in_memory.h>
#define GLUE(a, b) a##b
#define QUOTE_(a) #a
#define QUOTE(a) QUOTE_(a)
#define IS_SET(a, b) defined(a##b)
#ifdef BY_IFDEF
#elif defined(BY_DEFINED) || BY_VALUE || GLUE(BY_, PASTING) || IS_SET(BY_PASTED, _DEFINED) || Q7 || GLUE(Q, 8)
#endif
#undef BY_UNDEF
#if __has_include(<absent.h>)
#error
#endif
constexpr int quoted = sizeof(QUOTE(GLUE(BY_, QUOTING)));
template <class T> __device__ int outer(T t) { return inner(t); }
template <class T> __device__ int inner(T) { return 1; }
struct Tag {};
__device__ inline int early_use() { return outer(Tag{}); }
struct Shape { __device__ virtual float area() const { return 1.5f; } };
template <int N> struct Sum { static constexpr int value = N + Sum<N - 1>::value; };
template <> struct Sum<0> { static constexpr int value = 0; };
namespace { __device__ int calls; }
template <class F> __device__ __noinline__ auto twice(F f) { ++calls; return f(f(FROM_MEMORY)); }
)";

constexpr std::string_view test_preamble = "#include <on_disk.h>\n";

constexpr std::string_view test_body = R"(__device__ int inner(Tag) { return 2; }
struct Square : Shape { float side; __device__ float area() const override { return side * side; } };
extern "C" __global__ void test(float* out, Square* square) {
  int unused;
  const Shape& shape = *square;
  *out = early_use() + quoted + Sum<9>::value + shape.area() + twice([=](float x) { return sqrtf(x) + *out; });
  printf("%s %d\n", __FILE__, __LINE__);
}
)";

/// These are the macros that `test_header` reads. The name table must hold them all.
constexpr std::array test_read_macros{"BY_IFDEF", "BY_DEFINED", "BY_VALUE",    "BY_PASTING", "BY_PASTED_DEFINED",
                                      "BY_UNDEF", "BY_QUOTING", "FROM_MEMORY", "Q7",         "Q8"};

/// Tells whether the worker saw the file and the in-memory header that were read, and the search for the absent header,
/// and did not report the in-memory header that was never read.
bool saw_test_headers(const HeaderSet& seen) {
  const auto is_ours = [](const HeaderFile& file) { return file.digest == digest(test_header); };
  return std::ranges::any_of(seen.files, is_ours) && seen.in_memory.contains("in_memory.h") &&
         !seen.in_memory.contains("unread.h") &&
         std::ranges::any_of(seen.absent, [](const std::string& path) { return path.ends_with("/absent.h"); });
}

/// Throws if the worker was killed or the disk is full. That says nothing about the compiler, so it must not be stored
/// as a failure.
void throw_if_inconclusive(const Reply& reply) {
  if (reply.outcome == Outcome::out_of_memory || reply.creation.write_failed || contains(reply.cause, "vanished") ||
      contains(reply.cause, "want of memory")) {
    fail(ErrorKind::system, "the PCH self-test could not finish: {}",
         reply.cause.empty() ? first_error(reply.log) : reply.cause);
  }
}

}  // namespace

SelfTestResult run_self_test(WorkerPool& pool, PchMode mode, const fs::path& scratch,
                             const std::atomic<bool>& cancelled) {
  const WorkerGroupKind kind{mode, default_pch_heap_size / 16, {}};
  const std::shared_ptr<WorkerGroup> creator_group = pool.make_unpooled_group(kind);
  const std::shared_ptr<WorkerGroup> user_group =
      mode == PchMode::automatic ? pool.make_unpooled_group(kind) : creator_group;
  const WaitOptions wait_options{Seconds(60), &cancelled};

  const fs::path folder = scratch / (random_name() + ".tmp");
  const ScopeExit clean_up([&] { remove_tree(folder); });
  ::mkdir(folder.c_str(), 0700);
  write_file(folder / "on_disk.h", test_header);

  Task task;
  task.name = "test.cu";
  task.directory = folder;
  task.headers = {{"in_memory.h", "#define FROM_MEMORY 3.0f\n"}, {"unread.h", "\n"}};
  task.emit = Emit::ptx;
  task.counted = false;
  const WorkerInfo& info = creator_group->info(wait_options);
  if (!info.has_heap || !user_group->info(wait_options).has_heap)
    return {.detail = "there is no room for the PCH heap at its address"};
  task.flags = {fmt::format("-arch=compute_{}", info.capabilities.at(0)), "-std=c++17", "-I" + folder.native()};
  PchCreation creation;
  const auto keep_creation = [&](Reply& report) {
    throw_if_inconclusive(report);
    creation = std::move(report.creation);
    return true;
  };
  const auto run = [&](const std::shared_ptr<WorkerGroup>& group, PchAction action, std::string source) {
    task.pch_action = action;
    task.source = std::move(source);
    Reply reply = pool.run(group, task, wait_options, keep_creation);
    throw_if_inconclusive(reply);
    return reply;
  };

  task.pch.path = folder / "test.pch";
  const Reply creating =
      run(creator_group, PchAction::create,
          fmt::format("{}#pragma nv_hdrstop\n#include <{}>\n#line 2\n{}", test_preamble, checkpoint_header, test_body));
  // The worker normally reports the PCH early and goes on compiling. If it stopped at the preamble's end instead, the
  // final reply is that report, and there is no code of the creating compile to compare.
  const bool continued = creation.written;
  if (!continued) creation = creating.creation;
  if (!creation.written) return {.detail = "NVRTC made no PCH"};
  if (!saw_test_headers(creation.headers)) return {.detail = "the headers that NVRTC reads cannot be seen"};

  task.pch = creation.file;
  const std::string source = std::string(test_preamble).append(test_body);
  const Reply hit = run(user_group, PchAction::use, source);
  const Reply plain = run(user_group, PchAction::none, source);
  const auto log = split_at_pch_line(hit.log);
  if (hit.outcome != Outcome::compiled || !log) return {.detail = "NVRTC would not use the PCH"};
  if (hit.code != plain.code || join_logs(log->before, log->after) != plain.log)
    return {.detail = "a PCH changed the result"};
  const SplitLog creator_log = split_at_pch_line(creating.log).value_or(SplitLog{});
  if (continued && (creating.code != plain.code || creator_log.before + creator_log.after != plain.log))
    return {.detail = "making a PCH changed the result"};

  const NameTable names(creation.names);
  const bool complete = std::ranges::all_of(test_read_macros, [&](const char* name) { return names.may_hold(name); });
  return {true, complete, complete ? "" : "a PCH does not show which macros were read"};
}

}  // namespace preheat
