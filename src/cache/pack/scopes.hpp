// The packs and captures that code has put in force for the whole process.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <preheat/settings.hpp>

#include "cache/pack/capture.hpp"
#include "cache/pack/pack_file.hpp"

namespace preheat {

struct Scope {
  std::shared_ptr<const PackFile> pack{};
  PackMode mode = PackMode::automatic;
  std::shared_ptr<Capture> capture{};
};

/// It is in force until the last copy of the result goes.
std::shared_ptr<void> enter_scope(Scope scope);
/// The latest first.
std::vector<Scope> current_scopes();
/// How many captures have begun. What was remembered before one began must be asked for again, for it to see.
std::uint64_t captures_begun();

}  // namespace preheat
