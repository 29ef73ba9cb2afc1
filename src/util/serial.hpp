// Values as MessagePack, for messages between processes and for small stored records.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace preheat {

// Declared for every type, and defined for those that some source file names in PREHEAT_SERIALISABLE
// (util/serial_impl.hpp), so that only those files parse the JSON library.
template <class T>
std::string serialise(const T& value);

/// Nothing if `bytes` are not a `T`.
template <class T>
std::optional<T> deserialise(std::string_view bytes);

}  // namespace preheat
