// Normalises the encoding and the line ends of source text. NVRTC rejects a byte-order mark, and with lone CRs it takes
// the rest of the file for part of the first // comment.
#pragma once

#include <string>
#include <string_view>

namespace preheat {

/// Converts text to UTF-8 with LF line ends, and returns it unchanged if it is that already. The input may be UTF-8,
/// UTF-16 or UTF-32, with or without a byte-order mark, or Latin-1, and its lines may end in CR LF or a lone CR. Throws
/// if it is not text, calling it `what`.
std::string decode_text(std::string bytes, std::string_view what);

/// Has glibc load its converters now, which it does with `dlopen`. Call this before waiting for another thread that may
/// decode text: a caller that runs in a library's constructor holds the dynamic loader's lock, and the other thread
/// would wait for that for ever.
void load_text_converters();

}  // namespace preheat
