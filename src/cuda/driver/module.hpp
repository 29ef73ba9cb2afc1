#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include <preheat/artifact.hpp>
#include <preheat/kernel.hpp>

#include "cuda/driver/context.hpp"

namespace preheat {

/// An artifact's code in the driver, which keeps a copy for each context. Nothing is loaded until it is used.
class Module {
 public:
  /// Makes a finished cubin of PTX or of a relocatable one.
  using Assembler = std::function<Artifact(const std::string& ptx, const std::string& arch)>;

  /// The one module of this artifact and its copies.
  static std::shared_ptr<Module> of(const Artifact& artifact, const Assembler& assembler = {});

  Module(Artifact artifact, Assembler assembler) : artifact_(std::move(artifact)), assembler_(std::move(assembler)) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  CUfunction function(const ContextScope& context, const std::string& symbol);
  Global global(const ContextScope& context, std::string_view name);

  [[nodiscard]] const Artifact& artifact() const { return artifact_; }

 private:
  /// This one; or, for code that the driver cannot load as it is, that of a cubin assembled and linked here.
  Module& loadable(const ContextScope& context);
  [[nodiscard]] Artifact assemble(int capability, const Driver& driver) const;
  CUmodule module(const ContextScope& context);
  [[noreturn]] void fail_to_load(const ContextScope& context, CUresult result) const;

  Artifact artifact_;
  Assembler assembler_;
  std::map<int, std::unique_ptr<Module>> assembled_;  ///< By capability; guarded by `process_mutex`.
  std::atomic<CUlibrary> library_{nullptr};
};

}  // namespace preheat
