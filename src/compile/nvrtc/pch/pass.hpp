#pragma once

#include <optional>
#include <string>

#include "compile/nvrtc/pch/domain.hpp"
#include "compile/nvrtc/pch/pch_store.hpp"
#include "compile/nvrtc/pch/unit.hpp"

namespace preheat {

/// What compiles are done with.
struct Workshop {
  const Config& config;
  const Toolchain& toolchain;
  WorkerPool& pool;
  PchStore& pch_store;
};

/// What a pass came to.
struct Step {
  enum class Next : std::uint8_t {
    finish,  ///< `reply` is the result.
    plain,   ///< Compile without a PCH.
    again,   ///< It learned something (a macro is read, the heap is too small, the PCH now exists): start afresh.
    wait,    ///< Another is making the PCH.
  };

  static Step plain(PchStatus status, std::string reason) { return {Next::plain, status, std::move(reason)}; }
  static Step again() { return {Next::again}; }

  Next next = Next::plain;
  PchStatus status = PchStatus::skipped;
  std::string reason{};
  Reply reply{};
  /// To be called if the plain compile gets through: only then was the PCH at fault, and not the source.
  std::function<void()> if_plain_works{};
};

/// One look at the stored PCH files of a unit's domain, and what follows from it.
class Pass {
 public:
  Pass(const Workshop& shop, Unit& unit, WaitOptions wait_options);

  Step run();

 private:
  struct Found {
    std::string id;
    Entry entry;
  };

  // pass.cpp: finding and using a PCH.
  std::optional<Found> find();
  Step follow(const Found& found);
  Step use(const Found& found);
  Step miss();
  [[nodiscard]] std::string sighting() const;
  /// Compiles plainly, and leaves the PCH to the next such request.
  Step defer(const std::string& sighting);
  /// The reason of a request that made or used the PCH.
  [[nodiscard]] std::string with_late_macros(std::string reason) const;
  /// Notes the late macros that `names` may hold; true if there were any.
  bool learn_read_macros(const NameTable& names);
  void note_read(const std::string& macro);
  Step grow_heap(std::uint64_t bytes);

  [[nodiscard]] std::string tie() const;

  /// Waits for the self-test, and runs it if it never has been. Throws if it cannot be run.
  Proof await_proof(const WaitOptions& wait_options);
  Step without_proof(const Proof& proof);

  // creation.cpp: making one.
  Step create_or_wait();
  Step create(std::optional<FileLock> lock);
  /// Acts on what became of the preamble. `finish` means that the compile which it is part of may stand as the result.
  Step conclude_preamble(Reply& reply, const WaitOptions& wait_options);
  Step keep(Reply& reply, const WaitOptions& wait_options);
  Step explain_failure(Reply& reply, const WaitOptions& wait_options);
  /// Completes a step to `finish` with the reply of the whole compile.
  Step conclude_compile(Step step, Reply reply);
  /// The new entry's ID; nothing if it cannot be written.
  std::optional<std::string> publish(const Entry& entry, const std::string& names = {});
  Step write_failed();

  const Workshop& shop_;
  Unit& unit_;
  const Preamble& preamble_;
  WaitOptions wait_options_;
  PchLocation location_;
  Domain domain_;
  Names read_;
  Names late_;
  std::string variant_;
  std::string change_;         ///< Why the most recently used entry no longer holds.
  HeaderSet changed_headers_;  ///< That entry's.
  /// Set if this is the first request to meet the preamble with its headers as they are, and a PCH is speculative.
  std::string first_sighting_;
};

}  // namespace preheat
