# Writes two sources: one holds the device headers, the other a version that changes with them and with the protocol.
# Run as: cmake -DROOT=... -DVERSION=... -DOUTPUT_DIR=... -P embed.cmake
set(device "${ROOT}/include/preheat/device")
file(GLOB_RECURSE names RELATIVE "${device}" "${device}/*")
list(SORT names)

set(table "")
foreach(name IN LISTS names)
  file(READ "${device}/${name}" text)
  string(APPEND table "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT_DIR}/device_headers.cpp"
"#include \"compile/worker/device_headers.hpp\"
std::span<const preheat::DeviceHeader> preheat::device_headers() {
  static const DeviceHeader headers[] = {\n${table}  };
  return headers;
}
")

file(READ "${ROOT}/src/compile/worker/protocol.hpp" protocol)
file(READ "${ROOT}/src/compile/worker/protocol_fields.hpp" fields)
string(SHA256 digest "${table}${protocol}${fields}")
string(SUBSTRING "${digest}" 0 12 digest)
file(WRITE "${OUTPUT_DIR}/worker_version.cpp"
"#include \"compile/worker/protocol.hpp\"
std::string_view preheat::worker_version() { return \"${VERSION}+${digest}\"; }
")
