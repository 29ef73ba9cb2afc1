// The definitions behind util/serial.hpp. Include this only in a source file that makes a type serialisable.
#pragma once

#include <nlohmann/json.hpp>

#include "util/serial.hpp"

namespace preheat {

template <class T>
std::string serialise(const T& value) {
  std::string bytes;
  nlohmann::json::to_msgpack(nlohmann::json(value), bytes);
  return bytes;
}

template <class T>
std::optional<T> deserialise(std::string_view bytes) {
  try {
    return nlohmann::json::from_msgpack(bytes).get<T>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace preheat

/// Lists the fields of a struct that occurs only inside a serialisable one.
#define PREHEAT_FIELDS(Type, ...) NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, __VA_ARGS__)

/// Lists the fields of a struct, and instantiates `serialise` and `deserialise` for it.
#define PREHEAT_SERIALISABLE(Type, ...)              \
  PREHEAT_FIELDS(Type, __VA_ARGS__)                  \
  template std::string serialise<Type>(const Type&); \
  template std::optional<Type> deserialise<Type>(std::string_view);
