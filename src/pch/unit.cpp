#include "pch/unit.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/fields.hpp"
#include "base/hash.hpp"
#include "base/strings.hpp"
#include "model/dtypes.hpp"
#include "model/verbatim.hpp"
#include "toolchain/target.hpp"
#include "worker/invocation.hpp"

namespace preheat {
namespace {

/// CuPy puts each source in a new folder, where no header can be found.
bool lies_alone(const Request& request) {
  const fs::path source = request.name;
  if (!is_verbatim(request) || source.is_relative()) return false;
  const std::string folder = source.parent_path();
  const auto names_folder = [&](const std::string& option) { return contains(option, folder); };
  if (std::ranges::any_of(request.options.include_dirs, names_folder) ||
      std::ranges::any_of(request.options.flags, names_folder))
    return false;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename() != source.filename()) return false;
  }
  return !error || error == std::errc::no_such_file_or_directory;
}

}  // namespace

void Unit::analyse(const Toolchain& toolchain) {
  std::string other_flags = join(request.options.flags, " ");
  for (const std::string& variable : environment) {
    if (variable.starts_with("NVRTC_APPEND_FLAGS=")) other_flags += " " + variable.substr(variable.find('=') + 1);
  }
  preamble = std::make_shared<Preamble>(request, other_flags);
  if (!preamble->obstacle().empty()) return;

  Fields key;
  key.add("preheat", worker_version()).add("compiler", toolchain.build_id);
  for (const std::string& variable : environment) key.add("variable", variable);
  for (const std::string& flag : compiler_flags(request, toolchain, {})) key.add("flag", flag);
  // Any of these may shadow a file. The text of those that the preamble reads is checked along with the files.
  for (const auto& header : request.headers) key.add("in-memory header", header.first);
  key.add("preamble", preamble->digest(preamble->late_macros({})));

  // Where the search for headers starts is part of the domain only if it matters: most sources can lie anywhere.
  const fs::path beside_source = fs::path(request.name).parent_path();
  alone = preamble->looks_beside_source() && preamble->looks_only_below() && lies_alone(request);
  if (alone) key.add("source directory", "with no headers");
  const bool beside = preamble->looks_beside_source() && !alone;
  if (beside) key.add("source directory", beside_source.native());
  if ((beside && beside_source.is_relative()) || !request.headers.empty() || contains(other_flags, "-include") ||
      contains(other_flags, "-I") || std::ranges::any_of(request.options.include_dirs, &fs::path::is_relative)) {
    key.add("working directory", request.directory.native());
  }
  domain = key.digest().substr(0, 32);
}

Task Unit::task(const Toolchain& toolchain, PchAction action, const Names& late) const {
  Task task = bare_task(request, measure_pointees);
  task.source = preamble->rewrite(request.source, late, action);
  if (!task.verbatim) task.source += includes_for(request.kernels, request.source);
  task.flags = compiler_flags(request, toolchain, preamble->early_defines(late));
  task.pch_action = action;
  return task;
}

HeaderSet Unit::as_own(HeaderSet headers, const std::string& maker) const {
  if (!alone) return headers;
  const std::string theirs = maker.substr(0, maker.rfind('/') + 1);
  for (std::string& path : headers.absent) {
    if (path.starts_with(theirs)) path.replace(0, theirs.size(), request.name, 0, request.name.rfind('/') + 1);
  }
  return headers;
}

const Hello& greet(Family& family, Unit& unit, const Vigil& vigil) {
  std::optional<Timeline::Phase> phase;
  if (!family.greeted()) phase.emplace(unit.timeline, "worker_start");
  const Hello& hello = family.hello(vigil);
  unit.cuda_version = hello.cuda_version;
  unit.record.compiler = "NVRTC " + format_cuda_version(hello.cuda_version);
  const std::string& arch = unit.request.options.arch;
  if (std::ranges::count(hello.capabilities, Target::parse(arch).capability) == 0) {
    std::string known;
    for (const int capability : hello.capabilities) known += fmt::format(" sm_{}", capability);
    unit.record.pch.reset();
    unit.record.pch_reason.clear();
    reject("{} cannot compile for {}; it knows{}", unit.record.compiler, arch, known);
  }
  return hello;
}

void Batch::add(const Unit& unit) {
  const std::scoped_lock lock(mutex_);
  if (!unit.domain.empty()) by_domain_[unit.domain].push_back(unit.preamble);
}

bool Batch::shares_pch(const Unit& unit, const Names& read) {
  const auto variant_of = [&](const Preamble& preamble) { return preamble.digest(preamble.late_macros(read)); };
  const std::scoped_lock lock(mutex_);
  auto [users, is_new] = users_.try_emplace({unit.domain, read});
  if (is_new) {
    for (const auto& preamble : by_domain_[unit.domain]) ++users->second[variant_of(*preamble)];
  }
  return users->second[variant_of(*unit.preamble)] > 1;
}

}  // namespace preheat
