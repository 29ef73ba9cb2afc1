// Byte order, as glibc's header describes it. Every GPU is little-endian.
#pragma once

#include <stdint.h>

extern "C++" {
#include <__preheat/bits.h>
}

#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __PDP_ENDIAN 3412
#define __BYTE_ORDER __LITTLE_ENDIAN
#define __FLOAT_WORD_ORDER __BYTE_ORDER

#define LITTLE_ENDIAN __LITTLE_ENDIAN
#define BIG_ENDIAN __BIG_ENDIAN
#define PDP_ENDIAN __PDP_ENDIAN
#define BYTE_ORDER __BYTE_ORDER

#define htole16(__x) static_cast<::uint16_t>(__x)
#define le16toh(__x) static_cast<::uint16_t>(__x)
#define htobe16(__x) ::__preheat::__reverse_bytes<::uint16_t>(__x)
#define be16toh(__x) ::__preheat::__reverse_bytes<::uint16_t>(__x)

#define htole32(__x) static_cast<::uint32_t>(__x)
#define le32toh(__x) static_cast<::uint32_t>(__x)
#define htobe32(__x) ::__preheat::__reverse_bytes<::uint32_t>(__x)
#define be32toh(__x) ::__preheat::__reverse_bytes<::uint32_t>(__x)

#define htole64(__x) static_cast<::uint64_t>(__x)
#define le64toh(__x) static_cast<::uint64_t>(__x)
#define htobe64(__x) ::__preheat::__reverse_bytes<::uint64_t>(__x)
#define be64toh(__x) ::__preheat::__reverse_bytes<::uint64_t>(__x)
