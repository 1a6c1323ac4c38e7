#include "broker/wire/redactor.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <cstring>

#include "base/encoding.h"

namespace capfence::broker {
namespace {

constexpr size_t kNoMatch = std::string_view::npos;

// The characters of base64 that depend on `bytes` alone, when `offset` other bytes come before
// them.
std::string CoreOfBase64(std::string (*encode)(std::string_view), std::string_view bytes,
                         size_t offset) {
  const size_t first = (8 * offset + 5) / 6;
  const size_t end = 8 * (offset + bytes.size()) / 6;
  return encode(std::string(offset, '\0').append(bytes)).substr(first, end - first);
}

std::vector<std::string> SpellingsOf(std::string_view text) {
  const std::string plain(text);
  const std::string in_json =
      boost::replace_all_copy(boost::replace_all_copy(plain, "\\", "\\\\"), "\"", "\\\"");
  std::vector<std::string> spellings = {plain,
                                        boost::to_lower_copy(plain, std::locale::classic()),
                                        boost::to_upper_copy(plain, std::locale::classic()),
                                        EncodePercents(plain),
                                        boost::replace_all_copy(EncodePercents(plain), "%2F", "/"),
                                        in_json,
                                        boost::replace_all_copy(in_json, "/", "\\/")};
  for (size_t offset = 0; offset < 3; ++offset) {
    for (const auto encode : {EncodeBase64, EncodeBase64Url})
      spellings.push_back(CoreOfBase64(encode, plain, offset));
  }
  return spellings;
}

size_t FindFrom(std::string_view bytes, size_t from, std::string_view wanted) {
  constexpr size_t kWorthATable = 512;
  if (bytes.size() - from < kWorthATable) return bytes.find(wanted, from);
  const void* found =
      memmem(bytes.data() + from, bytes.size() - from, wanted.data(), wanted.size());
  return found != nullptr ? static_cast<const char*>(found) - bytes.data() : kNoMatch;
}

bool IsKeyCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
         std::string_view("-_.~+/=%\\").find(c) != kNoMatch;
}

bool IsPrintable(char c) { return c >= ' ' && c <= '~'; }

}  // namespace

Swap::Swap(std::string value, std::string placeholder)
    : from(std::move(value)),
      to(std::move(placeholder)),
      has_punctuation(!std::ranges::all_of(from, IsKeyCharacter)) {}

void AddSwapsFor(std::string_view value, std::string_view placeholder, Swaps& swaps) {
  const std::vector<std::string> from = SpellingsOf(value);
  std::vector<std::string> to = SpellingsOf(placeholder);
  for (size_t i = 0; i < from.size(); ++i) {
    // Escapes alone are no reason for a reply to lose its Content-Length.
    if (value.size() == placeholder.size()) to[i].resize(from[i].size(), '0');
    if (std::ranges::count(swaps, from[i], &Swap::from) == 0) swaps.emplace_back(from[i], to[i]);
  }
}

// What is held must not depend on the value, or a sandbox could have its guesses echoed, and learn
// the value a byte at a time from which of them are late. So it looks at only the first two
// characters, which are mostly those of a public prefix, and at whether the rest could be any
// key's.
size_t Redactor::StartOfHold(std::string_view bytes) const {
  constexpr size_t kLead = 2;
  size_t earliest = bytes.size();
  if (bytes.empty() || !IsPrintable(bytes.back())) return earliest;
  for (const Swap& swap : *swaps_) {
    const auto fits = swap.has_punctuation ? IsPrintable : IsKeyCharacter;
    for (size_t at = bytes.size();
         at-- > 0 && bytes.size() - at < swap.from.size() && fits(bytes[at]);) {
      if (swap.from.starts_with(bytes.substr(at, kLead))) earliest = std::min(earliest, at);
    }
  }
  return earliest;
}

void Redactor::Run(std::string_view bytes, bool is_last, std::string& out) {
  std::string joined;
  if (!held_.empty()) bytes = joined = std::exchange(held_, {}).append(bytes);
  const Swaps& swaps = *swaps_;
  std::vector<size_t> next(swaps.size());
  for (size_t i = 0; i < swaps.size(); ++i) next[i] = FindFrom(bytes, 0, swaps[i].from);
  size_t done = 0;
  size_t limit = is_last ? bytes.size() : StartOfHold(bytes);
  while (!swaps.empty()) {
    size_t first = 0;  // Of those that start earliest, the longest.
    for (size_t i = 0; i < swaps.size(); ++i) {
      if (next[i] < done) next[i] = FindFrom(bytes, done, swaps[i].from);
      if (std::pair(next[i], swaps[first].from.size()) <
          std::pair(next[first], swaps[i].from.size()))
        first = i;
    }
    if (next[first] >= limit) break;
    const std::string& from = swaps[first].from;
    const std::string& to = swaps[first].to;
    out.append(bytes, done, next[first] - done).append(to);
    if (same_length_) out.resize(out.size() - to.size() + from.size(), '0');
    done = next[first] + from.size();
    if (done > limit) limit = done + StartOfHold(bytes.substr(done));
  }
  out.append(bytes, done, limit - done);
  held_ = bytes.substr(limit);
}

void Redactor::Redact(std::string& text) const {
  const auto is_there = [&](const Swap& swap) { return FindFrom(text, 0, swap.from) != kNoMatch; };
  if (std::ranges::none_of(*swaps_, is_there)) return;
  std::string out;
  Redactor(swaps_, same_length_).Run(text, true, out);
  text = std::move(out);
}

}  // namespace capfence::broker
