#include "compile/worker/protocol.hpp"

#include <cstring>

#include "compile/worker/protocol_fields.hpp"

namespace preheat {

PREHEAT_FIELDS(PchCreation, compiled, written, continues, incomplete, reached_checkpoint, write_failed,
               heap_bytes_required, file, watched_found, uses_source_name, includes_source, holds_module_id, names,
               headers)
PREHEAT_FIELDS(LinkInput, name, format, bytes)
PREHEAT_FIELDS(DeviceInfo, name, capability)

PREHEAT_SERIALISABLE(Setup, role, library, builtins_dir, heap_size, pin_heap, private_dir, memory_limit)
PREHEAT_SERIALISABLE(WorkerInfo, error, cuda_version, capabilities, has_pch, has_heap)
PREHEAT_FIELDS(Task, source, name, directory, flags, expressions, seed, emit, verbatim, kept, inputs, command,
               environment, pch_action, pch, watched, stop_at_watched, scan_includes)
PREHEAT_SERIALISABLE(Reply, outcome, cause, log, code, symbols, headers, creation, status, other_code, file_hooks_ran,
                     wrote_files, refused_input, lto_ptx, retiring)
PREHEAT_SERIALISABLE(DeviceReport, error, driver_version, devices)
PREHEAT_SERIALISABLE(LinkerReport, error, cuda_version)

// A task has an encoding of its own, because some clients offer over 100 MB of in-memory headers and the JSON library
// would read those a byte at a time. It is a list of length-prefixed strings: first the other members as MessagePack,
// and then the name and the text of each header.

template <>
std::string serialise(const Task& task) {
  std::string fields;
  nlohmann::json::to_msgpack(nlohmann::json(task), fields);
  std::vector<std::string_view> parts{fields};
  for (const auto& [name, text] : task.headers) parts.insert(parts.end(), {name, text});
  std::size_t total = 0;
  for (const std::string_view part : parts) total += sizeof(std::size_t) + part.size();
  std::string bytes;
  bytes.reserve(total);
  for (const std::string_view part : parts) {
    const std::size_t size = part.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(part);
  }
  return bytes;
}

template <>
std::optional<Task> deserialise(std::string_view bytes) {
  std::vector<std::string_view> parts;
  for (std::size_t size = 0; bytes.size() >= sizeof size; bytes.remove_prefix(size)) {
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    if (size > bytes.size()) return std::nullopt;
    parts.push_back(bytes.substr(0, size));
  }
  if (parts.size() % 2 == 0) return std::nullopt;
  try {
    auto task = nlohmann::json::from_msgpack(parts[0]).get<Task>();
    for (std::size_t i = 1; i < parts.size(); i += 2) task.headers.emplace(parts[i], parts[i + 1]);
    return task;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace preheat
