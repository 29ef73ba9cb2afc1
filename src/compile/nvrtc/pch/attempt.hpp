#pragma once

#include <optional>
#include <string>

#include "compile/nvrtc/pch/context.hpp"
#include "compile/nvrtc/pch/domain.hpp"

namespace preheat {

/// What a pass came to.
struct PchStep {
  enum class Next : std::uint8_t {
    finish,  ///< `reply` is the result.
    plain,   ///< Compile without a PCH.
    again,   ///< It learned something (a macro is read, the heap is too small, the PCH now exists): start afresh.
    wait,    ///< Another is making the PCH.
  };

  static PchStep plain(PchStatus status, std::string reason) { return {Next::plain, status, std::move(reason)}; }
  static PchStep again() { return {Next::again}; }

  Next next = Next::plain;
  PchStatus status = PchStatus::skipped;
  std::string reason{};
  Reply reply{};
  /// To be called if the plain compile gets through: only then was the PCH at fault, and not the source.
  std::function<void()> if_plain_works{};
  int cuda_version = 0;  ///< The release of the NVRTC that gave `reply`.
};

/// One look at the stored PCH files of a unit's domain, and what follows from it.
class PchAttempt {
 public:
  PchAttempt(const PchContext& context, const TranslationUnit& unit, PchProgress& progress, WaitOptions wait_options);

  PchStep run();

 private:
  struct Found {
    std::string id;
    PchEntry entry;
  };

  // attempt.cpp: finding and using a PCH.
  std::optional<Found> find();
  PchStep follow(const Found& found);
  PchStep use(const Found& found);
  PchStep miss();
  [[nodiscard]] std::string sighting() const;
  /// Compiles plainly, and leaves the PCH to the next such request.
  PchStep defer(const std::string& sighting);
  /// The reason of a request that made or used the PCH.
  [[nodiscard]] std::string with_late_macros(std::string reason) const;
  /// Notes the late macros that `names` may hold; true if there were any.
  bool learn_read_macros(const NameTable& names);
  void note_read(const std::string& macro);
  PchStep grow_heap(std::uint64_t bytes);

  [[nodiscard]] std::string tie() const;

  /// Waits for the self-test, and runs it if it never has been. Throws if it cannot be run.
  SelfTestResult await_self_test(const WaitOptions& wait_options);
  PchStep after_failed_self_test(const SelfTestResult& proof);

  // attempt_create.cpp: making one.
  PchStep create_or_wait();
  PchStep create(SingleFlight::Ticket& ticket);
  /// Acts on what became of the preamble. `finish` means that the compile which it is part of may stand as the result.
  PchStep conclude_preamble(Reply& reply, const WaitOptions& wait_options);
  PchStep keep(Reply& reply, const WaitOptions& wait_options);
  PchStep explain_failure(Reply& reply, const WaitOptions& wait_options);
  /// Completes a step to `finish` with the reply of the whole compile.
  PchStep conclude_compile(PchStep step, Reply reply);
  /// The new entry's ID; nothing if it cannot be written.
  std::optional<std::string> publish(const PchEntry& entry, const std::string& names = {});
  PchStep write_failed();

  const PchContext& context_;
  const TranslationUnit& unit_;
  PchProgress& progress_;
  const Preamble& preamble_;
  WaitOptions wait_options_;
  PchLocation location_;
  PchDomain domain_;
  Names read_;
  Names late_;
  std::string variant_;
  std::string change_;         ///< Why the most recently used entry no longer holds.
  HeaderSet changed_headers_;  ///< That entry's.
  /// Set if this is the first request to meet the preamble with its headers as they are, and a PCH is speculative.
  std::string first_sighting_;
};

}  // namespace preheat
