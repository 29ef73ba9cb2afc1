#include "compile/nvrtc/pch/unit.hpp"

#include <algorithm>

#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/nvrtc/pch/flag_effects.hpp"
#include "cuda/toolchain/target.hpp"
#include "cuda/types/dtypes.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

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

/// Whether an #include of `name` may be behind any of the paths that were tried.
bool was_sought(const HeaderSet& headers, const std::string& name) {
  const std::string file = '/' + name.substr(name.rfind('/') + 1);
  const auto matches = [&](const std::string& path) { return ('/' + path).ends_with(file); };
  return std::ranges::any_of(headers.files, matches, &HeaderFile::path) ||
         std::ranges::any_of(headers.absent, matches) ||
         std::ranges::any_of(headers.in_memory, [&](const auto& header) { return matches(header.first); });
}

}  // namespace

void Unit::analyse(const Toolchain& toolchain) {
  std::string appended_flags;
  for (const std::string& variable : environment) {
    if (variable.starts_with("NVRTC_APPEND_FLAGS=")) appended_flags = variable.substr(variable.find('=') + 1);
  }
  preamble = std::make_shared<Preamble>(request, appended_flags);
  if (!preamble->obstacle().empty()) return;

  Fields key;
  key.add("preheat", worker_version()).add("compiler", toolchain.build_id);
  for (const std::string& variable : environment) key.add("variable", variable);
  for (const std::string& flag : compiler_flags(request, toolchain, {})) {
    if (!acts_after_parsing(flag)) key.add("flag", flag);
  }
  // A new in-memory header may be found where a search had failed. `find_change` sees that in the paths that were
  // tried, but with no folder to search there are none.
  if (is_verbatim(request) && request.options.include_dirs.empty()) {
    for (const auto& header : request.headers) key.add("in-memory header", header.first);
  }
  key.add("preamble", preamble->digest(preamble->late_macros({})));

  // Where the search for headers starts is part of the domain only if it matters: most sources can lie anywhere.
  const fs::path beside_source = fs::path(request.name).parent_path();
  alone = preamble->looks_beside_source() && preamble->looks_only_below() && preamble->header_name().empty() &&
          lies_alone(request);
  if (alone) key.add("source directory", "with no headers");
  const bool beside = preamble->looks_beside_source() && !alone;
  if (beside) key.add("source directory", beside_source.native());
  if ((beside && beside_source.is_relative()) || !request.headers.empty() ||
      FlagEffects(request, appended_flags).names_headers ||
      std::ranges::any_of(request.options.include_dirs, &fs::path::is_relative)) {
    key.add("working directory", request.directory.native());
  }
  domain = key.digest().substr(0, 32);
}

Task Unit::task(const Toolchain& toolchain, PchAction action, const Names& late, const HeaderSet* precompiled) const {
  Task task = bare_task(request, measure_pointees);
  // nvmath-python offers 130 MB of in-memory headers and reads a tenth. With no #include after the PCH, the others
  // cannot be read, and only their names need travel. Those in the PCH are still quoted by diagnostics.
  const bool may_read_more =
      precompiled == nullptr || !is_verbatim(request) || may_read_files(request.source.substr(preamble->size()));
  for (const auto& [name, text] : request.headers)
    task.headers.try_emplace(name,
                             may_read_more || precompiled->in_memory.contains(name) ? std::string_view(text) : "");
  auto [source, header] = preamble->rewrite(request.source, late, action);
  task.source = std::move(source);
  if (!header.empty()) task.headers[preamble->header_name()] = std::move(header);
  if (!task.verbatim) task.source += includes_for(request.kernels, request.source);
  task.flags = compiler_flags(request, toolchain, preamble->early_defines(late));
  task.pch_action = action;
  return task;
}

std::vector<std::string> Unit::header_names() const {
  std::vector<std::string> names;
  names.reserve(request.headers.size());
  for (const auto& header : request.headers) names.push_back(header.first);
  return names;
}

std::string Unit::find_change(HeaderSet headers, const std::vector<std::string>& offered) const {
  for (const auto& header : request.headers) {
    const std::string& name = header.first;
    if (!std::ranges::binary_search(offered, name) && was_sought(headers, name))
      return "the in-memory header " + name + " is new, and would be found first";
  }
  headers.in_memory.erase(preamble->header_name());  // What it holds is settled by the variant.
  if (const auto probe = headers.in_memory.find(probe_header_name);
      probe != headers.in_memory.end() && probe->second == digest(probe_header()))
    headers.in_memory.erase(probe);
  return preheat::find_change(headers, request.directory, request.headers);
}

HeaderSet Unit::as_own(HeaderSet headers, const std::string& maker) const {
  if (!alone) return headers;
  const std::string theirs = maker.substr(0, maker.rfind('/') + 1);
  for (std::string& path : headers.absent) {
    if (path.starts_with(theirs)) path.replace(0, theirs.size(), request.name, 0, request.name.rfind('/') + 1);
  }
  return headers;
}

const WorkerInfo& greet(WorkerGroup& group, Unit& unit, const WaitOptions& wait_options) {
  std::optional<Timeline::Phase> phase;
  if (!group.is_ready()) phase.emplace(unit.timeline, "worker_start");
  const WorkerInfo& info = group.info(wait_options);
  unit.cuda_version = info.cuda_version;
  unit.record.compiler = "NVRTC " + format_cuda_version(info.cuda_version);
  const std::string& arch = unit.request.options.arch;
  if (std::ranges::count(info.capabilities, Target::parse(arch).capability) == 0) {
    std::string known;
    for (const int capability : info.capabilities) known += fmt::format(" sm_{}", capability);
    unit.record.pch.reset();
    unit.record.pch_reason.clear();
    reject("{} cannot compile for {}; it knows{}", unit.record.compiler, arch, known);
  }
  return info;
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
