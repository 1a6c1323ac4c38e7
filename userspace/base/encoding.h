// Unpadded base64url with exactly one spelling for each value. Library decoders accept several:
// they skip white space and ignore the spare bits of the last character.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

std::string EncodeBase64Url(std::string_view bytes);
std::optional<std::string> DecodeBase64Url(std::string_view text);

// Standard base64, as HTTP has it. Decoding takes it with or without its padding.
std::string EncodeBase64(std::string_view bytes);
std::optional<std::string> DecodeBase64(std::string_view text);

// The low `bytes` of `number`, with the most significant first.
std::string BigEndian(uint64_t number, size_t bytes);

// For a part of a URL. Decoding fails with `bad_request`.
std::string EncodePercents(std::string_view bytes);
Result<std::string> DecodePercents(std::string_view text);

}  // namespace capfence
