// The entry to this folder: one compile by NVRTC, with a precompiled header (PCH) where that is safe and saves time. A
// PCH must never change the code or the diagnostics, and must never fail a request. NVRTC does not ensure that: it
// never checks a PCH's headers again, and does not notice a damaged file. docs/pch.md gives the user's view.
//
// Terms
//
//   preamble        The start of a source, through the run of directives that holds its heaviest #include. It is what
//                   gets precompiled. (extent.hpp)
//   movable macro   A macro from -D or from the preamble whose definition could be moved to just after the preamble,
//                   because nothing else there names it. (preamble.hpp)
//   late macro      A movable macro that the headers are not known to read. It is left out of the PCH and defined after
//                   it, so that sources which differ only in its value share one PCH. The PCH's `NameTable`, of every
//                   name that the compiler looked up, proves that it was not read.
//   domain          All requests that agree in compiler, flags and preamble, movable macros aside. Each domain is a
//                   folder. (translation_unit.hpp names it, domain.hpp reads and writes it, pch_store.hpp locates it.)
//   variant         The requests of a domain that also agree in the movable macros that the headers do read.
//   entry           The stored outcome of precompiling a variant with its headers in one state: a PCH, or the reason
//                   why there can be none. It lists the headers that were read and missed. (entry.hpp)
//   speculative PCH One that was made for a variant's first request, and that no other request has used yet. These are
//                   evicted first, and share a fifth of the cache.
//   sighting        A marker file which says that a variant has been met, so that its next request expects reuse.
//                   Making a speculative PCH leaves one, and so do postponing a PCH and discarding a faulty one. It is
//                   removed when the variant is reused, so a domain's sightings count the variants that never came
//                   again.
//   strike          A marker file which says that a variant's PCH failed where a plain compile then worked.
//   self-test       A check, once for each build of NVRTC, of all that we rely on beyond NVIDIA's documentation,
//                   such as using a PCH in another process. No PCH is used before it has passed. Its result is kept in
//                   a .proof file. (self_test.hpp)
//   plain compile   A compile with no PCH. It is the fallback whenever a step below cannot go on.
//
// How the PCH is chosen
//
//   1. Compile plainly if the settings, a flag or the source rule a PCH out. (compile.cpp, preamble.cpp)
//   2. Work out the domain. Its folder says which macros the headers read, which gives the late macros and the variant.
//   3. Look for the variant's most recently used entry whose headers are unchanged.
//   4. If there is one and it has a PCH, check the self-test and the late macros, and compile with it. If that compile
//      fails for any reason but an error in the source, or if the entry has no PCH, compile plainly.
//   5. If there is none, decide whether to make one. Compile plainly after three strikes within an hour. Do so too, and
//      leave a sighting, if the domain has two sightings from the last hour and no reuse is expected. Reuse is expected
//      if the variant has been sighted before, if the request says so, or if its batch shares the PCH (batch.hpp).
//   6. Otherwise one request makes the PCH, and the others wait. That compile publishes the entry at the end of the
//      preamble and goes on to the end of its source, so it needs no second one. (attempt_create.cpp)
//
// Steps 2 to 6 are one `PchAttempt`, and all but the last are in attempt.cpp. If an attempt learns that one of its
// premises is wrong, for instance that the headers read a late macro or that NVRTC's PCH heap is too small, it records
// that, and a new attempt starts at step 2.
#pragma once

#include <variant>

#include "compile/nvrtc/pch/context.hpp"

namespace preheat {

/// Holds a worker's reply, and the release of the NVRTC that gave it.
struct Compiled {
  Reply reply;
  int cuda_version = 0;
};

/// Compiles `unit`, making or using a PCH if it can, and writes in the record what the PCH did. Whichever way it goes,
/// the reply is that of a plain compile. Returns a `Wait` if another request is making the PCH; call it again later
/// with the same `progress`.
std::variant<Compiled, Wait> compile_unit(const PchContext& context, const TranslationUnit& unit, PchProgress& progress,
                                          const WaitOptions& wait_options);

}  // namespace preheat
