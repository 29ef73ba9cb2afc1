#include "cache/artifact/artifact.hpp"

#include <array>

#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/file.hpp"

namespace preheat {

Artifact::Artifact(std::shared_ptr<const Contents> contents, Record record)
    : contents_(std::move(contents)), record_(std::move(record)) {}

const std::string& Artifact::code() const { return contents_->code; }
Emit Artifact::emit() const { return contents_->emit; }
const std::string& Artifact::arch() const { return contents_->arch; }
int Artifact::cuda_version() const { return contents_->cuda_version; }
const std::map<std::string, Symbol, std::less<>>& Artifact::kernels() const { return contents_->kernels; }
const std::map<std::string, Fact, std::less<>>& Artifact::facts() const { return contents_->facts; }
const std::string& Artifact::log() const { return contents_->log; }
const Record& Artifact::record() const { return record_; }

std::int64_t Artifact::fact(std::string_view expression) const {
  const auto found = facts().find(expression);
  if (found == facts().end()) reject("'{}' is not among the facts that were requested", expression);
  const auto value = static_cast<std::int64_t>(found->second.bits);
  if (value < 0 && !found->second.negative)
    reject("'{}' is {}, too large for the signed 64 bits of fact(); read it from facts()", expression,
           found->second.bits);
  return value;
}

std::string describe_producer(const Artifact::Contents& contents) {
  return contents.producer + " " + format_cuda_version(contents.cuda_version);
}

std::vector<std::string> lto_ptx_warnings(const Artifact::Contents& contents) {
  std::vector<std::string> warnings = contents.not_in_lto_ptx;
  for (std::string& name : warnings) name += " is not LTO-IR, so its code is not in the link-time-optimised PTX";
  return warnings;
}

void Artifact::save(const std::filesystem::path& path) const { write_output(path, code()); }

std::string_view to_string(Origin origin) {
  constexpr std::array names{"compiler", "memory", "disk", "remote", "pack"};
  return names.at(static_cast<std::size_t>(origin));
}

std::string_view to_string(PchStatus status) {
  constexpr std::array names{"hit", "created", "skipped", "off", "unsupported", "unavailable", "fallback"};
  return names.at(static_cast<std::size_t>(status));
}

}  // namespace preheat
