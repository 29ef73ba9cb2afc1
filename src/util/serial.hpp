// Serialises structs as MessagePack, for messages between processes and for small stored records.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace preheat {

// These templates are defined only for the types that some source file names in PREHEAT_SERIALISABLE
// (util/serial_impl.hpp). That way only those files pay for compiling the JSON library.
template <class T>
std::string serialise(const T& value);

/// Returns nothing if `bytes` are not a serialised `T`.
template <class T>
std::optional<T> deserialise(std::string_view bytes);

}  // namespace preheat
