#include "compile/nvrtc/pch/translation_unit.hpp"

#include <algorithm>

#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/nvrtc/pch/flag_effects.hpp"
#include "cuda/types/dtypes.hpp"
#include "cuda/types/signature.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Tells whether the source's folder holds no other file, and no option names that folder. CuPy puts each source in a
/// new temporary folder, so no two of its compiles would share a PCH if the folder were part of the domain.
bool is_alone_in_folder(const Request& request) {
  const fs::path source = request.name;
  if (source.is_relative()) return false;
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

/// Tells whether the preamble may have tried to include `name`. It compares only the last component of each path that
/// was read or missed, so it can err only toward yes.
bool was_looked_up(const HeaderSet& headers, const std::string& name) {
  const std::string file = '/' + name.substr(name.rfind('/') + 1);
  const auto matches = [&](const std::string& path) { return ('/' + path).ends_with(file); };
  return std::ranges::any_of(headers.files, matches, &HeaderFile::path) ||
         std::ranges::any_of(headers.absent, matches) ||
         std::ranges::any_of(headers.in_memory, [&](const auto& header) { return matches(header.first); });
}

}  // namespace

TranslationUnit::TranslationUnit(std::shared_ptr<const Request> request, CallStyle style,
                                 std::vector<std::string> environment, const Toolchain& toolchain,
                                 bool measure_pointees)
    : request_(std::move(request)),
      style_(style),
      environment_(std::move(environment)),
      toolchain_(toolchain),
      measure_pointees_(measure_pointees) {
  std::string appended_flags;
  for (const std::string& variable : environment_) {
    if (variable.starts_with("NVRTC_APPEND_FLAGS=")) appended_flags = variable.substr(variable.find('=') + 1);
  }
  preamble_ = std::make_shared<Preamble>(*request_, appended_flags, style_);
  if (!preamble_->no_pch_reason().empty()) return;
  alone_in_folder_ = style_ == CallStyle::verbatim && preamble_->looks_beside_source() &&
                     preamble_->looks_only_below() && preamble_->header_name().empty() && is_alone_in_folder(*request_);
  domain_ = make_domain(appended_flags);
}

std::string TranslationUnit::make_domain(const std::string& appended_flags) const {
  Fields key;
  key.add("preheat", worker_version()).add("compiler", toolchain_.build_id);
  for (const std::string& variable : environment_) key.add("variable", variable);
  for (const std::string& flag : compiler_flags(request(), style_, toolchain_, {})) {
    if (!acts_after_parsing(flag)) key.add("flag", flag);
  }
  // A new in-memory header may be found where a search had failed. `find_change` normally detects that from the paths
  // that were tried. With no include directory no path is tried, so the headers' names must be in the domain.
  if (style_ == CallStyle::verbatim && request().options.include_dirs.empty()) {
    for (const auto& header : request().headers) key.add("in-memory header", header.first);
  }
  key.add("preamble", preamble_->digest(preamble_->late_macros({})));

  // Where the search for headers starts is part of the domain only if it matters: most sources can lie anywhere.
  const fs::path beside_source = fs::path(request().name).parent_path();
  if (alone_in_folder_) key.add("source directory", "with no headers");
  const bool beside = preamble_->looks_beside_source() && !alone_in_folder_;
  if (beside) key.add("source directory", beside_source.native());
  if ((beside && beside_source.is_relative()) || !request().headers.empty() ||
      FlagEffects(request(), appended_flags).has_relative_path ||
      std::ranges::any_of(request().options.include_dirs, &fs::path::is_relative)) {
    key.add("working directory", request().directory.native());
  }
  return key.digest().substr(0, 32);
}

Task TranslationUnit::task(PchAction action, const MacroSet& late, const HeaderSet* precompiled) const {
  Task task = bare_task(request(), style_, measure_pointees_);
  // nvmath-python passes 130 MB of in-memory headers and reads a tenth of them. If the source has no #include after its
  // preamble, the unread ones cannot be read any more, so only their names are sent to the worker. Those in the PCH
  // keep their text, since diagnostics quote it.
  const bool may_read_more = precompiled == nullptr || style_ == CallStyle::managed ||
                             may_read_files(request().source.substr(preamble_->size()));
  for (const auto& [name, text] : request().headers)
    task.headers.try_emplace(name,
                             may_read_more || precompiled->in_memory.contains(name) ? std::string_view(text) : "");
  auto [source, header] = preamble_->rewrite(request().source, late, action);
  task.source = std::move(source);
  if (!header.empty()) task.headers[preamble_->header_name()] = std::move(header);
  if (!task.verbatim) task.source += includes_for(request().kernels, request().source);
  task.flags = compiler_flags(request(), style_, toolchain_, preamble_->early_defines(late));
  task.pch_action = action;
  return task;
}

std::vector<std::string> TranslationUnit::in_memory_header_names() const {
  std::vector<std::string> names;
  names.reserve(request().headers.size());
  for (const auto& header : request().headers) names.push_back(header.first);
  return names;
}

std::string TranslationUnit::find_change(HeaderSet headers, const std::vector<std::string>& in_memory_names) const {
  for (const auto& header : request().headers) {
    const std::string& name = header.first;
    if (!std::ranges::binary_search(in_memory_names, name) && was_looked_up(headers, name))
      return "the in-memory header " + name + " is new, and would be found first";
  }
  // Our own two in-memory headers are not among the request's, and would seem to have vanished. The variant already
  // covers the text of the one that holds the preamble, and the probe header is compared here.
  headers.in_memory.erase(preamble_->header_name());
  if (const auto probe = headers.in_memory.find(probe_header_name);
      probe != headers.in_memory.end() && probe->second == digest(probe_header()))
    headers.in_memory.erase(probe);
  return preheat::find_change(headers, request().directory, request().headers);
}

HeaderSet TranslationUnit::rebase_absent_paths(HeaderSet headers, const std::string& creator_name) const {
  if (!alone_in_folder_) return headers;
  const std::string creator_folder = creator_name.substr(0, creator_name.rfind('/') + 1);
  for (std::string& path : headers.absent) {
    if (path.starts_with(creator_folder))
      path.replace(0, creator_folder.size(), request().name, 0, request().name.rfind('/') + 1);
  }
  return headers;
}

}  // namespace preheat
