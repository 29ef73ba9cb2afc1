// The commands, apart from the parsing of their flags. Each returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <preheat/bundle.hpp>
#include <preheat/fusion.hpp>
#include <preheat/kernel.hpp>
#include <preheat/operator.hpp>
#include <preheat/request.hpp>
#include <preheat/settings.hpp>

#include "cuda/toolchain/target.hpp"
#include "frontends/cli/jobs_file.hpp"

namespace preheat::cli {

constexpr int exit_done = 0;
constexpr int exit_failed = 1;
constexpr int exit_usage = 2;

/// What the flags that most commands share have said.
struct Common {
  Settings settings;
  Request pattern;  ///< All of a request but its source.
  bool emit_given = false;
  std::string file;
  bool json = false;
  std::vector<std::string> facts;
  std::vector<std::string> inputs;  ///< Files to link with.

  /// `pattern`, with the source of `file`.
  [[nodiscard]] Request request() const;
};

/// For a request whose `emit` nobody gave: with nvcc, an output that ends in .so means a library.
void infer_emit(Request& request, const std::string& output);

struct RunFlags {
  LaunchConfig launch;
  std::vector<std::string> arguments;
  bool in_place = false;
};

struct PackFlags {
  std::string output;
  std::vector<std::string> packs;
  std::vector<ListedTarget> targets;
  std::size_t shard = 0;  ///< From 0.
  std::size_t shards = 1;
  std::vector<std::filesystem::path> roots;
};

struct CoopFlags {
  std::vector<std::string> specs;
  BundleOptions bundle;
  std::string output;
  std::string header;
  bool list = false;
};

struct FuseFlags {
  std::string expression;
  std::vector<std::string> inputs;
  FusionOptions options;
  std::string output;
  std::string pack;
  bool all = false;
  bool explain = false;
};

/// Compiles, saves and reports each. Returns how many failed.
std::size_t run_jobs(const Common& common, std::vector<JobLine> lines);

/// Refuses, before any work, an output that cannot be written or would cost the user their source.
void check_output(const std::string& output, const std::string& source);

int compile(const Common& common, const std::string& output);
int precompile(const Common& common);
int build(const Common& common);
int run(const Common& common, const RunFlags& flags);
int doctor(const Common& common);
int link(Common common, const std::string& output);
int inspect(const Common& common, bool with_sass);
int explain(const Common& common);
int make_bundle(const Common& common, CoopFlags flags);
int fuse(Common common, FuseFlags flags);
int op_check(const Common& common, OperatorSpec spec);

/// Ends as the command did.
int exec(const Common& common, bool with_summary);

int cache_stats(const Common& common);
/// With no size, to the limit.
int cache_prune(const Common& common, std::optional<std::uint64_t> size);
int cache_verify(const Common& common);

int pack_build(Common common, const PackFlags& flags);
int pack_capture(const Common& common, const PackFlags& flags);
int pack_merge(const Common& common, const PackFlags& flags);
int pack_list(const Common& common);
int pack_verify(const Common& common, const PackFlags& flags);

}  // namespace preheat::cli
