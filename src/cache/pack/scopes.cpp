#include "cache/pack/scopes.hpp"

#include <atomic>
#include <list>

namespace preheat {
namespace {

/// `process_mutex` guards the list. It is never destroyed, because a user's static scope may end after it would be.
std::list<Scope>& scopes() {
  static auto* const all = new std::list<Scope>;
  return *all;
}

std::atomic<std::uint64_t> captures{0};

}  // namespace

std::shared_ptr<void> enter_scope(Scope scope) {
  const std::scoped_lock lock(process_mutex());
  if (scope.capture) ++captures;
  const auto place = scopes().insert(scopes().begin(), std::move(scope));
  return {&*place, [place](void* /*scope*/) {
            const std::scoped_lock leaving(process_mutex());
            scopes().erase(place);
          }};
}

std::vector<Scope> current_scopes() {
  const std::scoped_lock lock(process_mutex());
  return {scopes().begin(), scopes().end()};
}

std::uint64_t captures_begun() { return captures.load(std::memory_order_relaxed); }

}  // namespace preheat
