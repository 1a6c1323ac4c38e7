#include "audit/record.h"

#include <algorithm>
#include <bit>
#include <boost/algorithm/hex.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "graph/crypto.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;

constexpr uint64_t kFormatVersion = 1;
constexpr std::string_view kPrevField = R"(,"prev":")";
constexpr std::string_view kHashField = R"(,"hash":")";

// Takes the first character of `text`, which is past printable ASCII, as a JSON string may hold it.
std::string TakeWideCharacter(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int length = std::max(std::countl_one(lead), 1);
  const std::string_view character = text.substr(0, length);
  const bool valid = Escape(character) == character;
  text.remove_prefix(valid ? character.size() : 1);
  if (!valid) return fmt::format(R"(\\x{:02x})", lead);
  if (Printable(character) == character) return std::string(character);
  uint32_t code = length == 1 ? lead : lead & (0x7fU >> length);
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3f);
  return fmt::format("\\u{:04x}", code);
}

// Takes `field`, a hash and its closing quote off the end of `text`.
std::optional<std::string_view> TakeHash(std::string_view& text, std::string_view field) {
  const size_t length = field.size() + kHashDigits + 1;
  if (text.size() < length) return std::nullopt;
  const std::string_view end = text.substr(text.size() - length);
  const std::string_view hash = end.substr(field.size(), kHashDigits);
  if (!end.starts_with(field) || !end.ends_with('"') ||
      hash.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  text.remove_suffix(length);
  return hash;
}

}  // namespace

json::object NewRecord(uint64_t seq, BootTime time, std::string_view event, uint64_t fence) {
  return {{"seq", seq},
          {"version", kFormatVersion},
          {"time", FormatTime(time)},
          {"event", event},
          {"fence", fence}};
}

std::string InertJson(const json::object& object) {
  const std::string text = json::serialize(object);
  std::string inert;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view ascii(
        rest.begin(), std::ranges::find_if(rest, [](uint8_t byte) { return byte > '~'; }));
    inert += ascii;
    rest.remove_prefix(ascii.size());
    if (!rest.empty()) inert += TakeWideCharacter(rest);
  }
  return inert;
}

std::string Seal(const json::object& record, Head& head) {
  // Only text that is long enough to be a whole token is redacted. Otherwise a sandbox could hide
  // its name, or those of its files, by starting them like a token.
  constexpr ptrdiff_t kTokenDigits = 128;
  std::string line = RedactTokens(InertJson(record), kTokenDigits - 1);
  line.pop_back();
  line.append(kPrevField).append(head.hash).append("\"");
  head = {NumberIn(record, "seq"), HashOf(line)};
  line.append(kHashField).append(head.hash).append("\"}");
  return line;
}

std::optional<uint64_t> SeqOf(std::string_view line) {
  constexpr std::string_view kStart = "{\"seq\":";
  if (!line.starts_with(kStart) || !line.ends_with('}')) return std::nullopt;
  line.remove_prefix(kStart.size());
  return ParseUnsigned(line.substr(0, line.find(',')));
}

// No text of a sandbox's comes before this field.
uint64_t FenceOf(std::string_view line) {
  constexpr std::string_view kField = "\"fence\":";
  const size_t start = line.find(kField);
  if (start == std::string_view::npos) return 0;
  line.remove_prefix(start + kField.size());
  return ParseUnsigned(line.substr(0, line.find_first_of(",}"))).value_or(0);
}

std::optional<Link> LinkOf(std::string_view line) {
  if (!line.ends_with('}')) return std::nullopt;
  line.remove_suffix(1);
  const auto hash = TakeHash(line, kHashField);
  const std::string_view hashed = line;
  const auto prev = TakeHash(line, kPrevField);
  if (!hash || !prev) return std::nullopt;
  return Link{*prev, *hash, hashed};
}

std::optional<Head> HeadAt(std::string_view line) {
  const std::optional<uint64_t> seq = SeqOf(line);
  if (!seq) return std::nullopt;
  const std::optional<Link> link = LinkOf(line);
  return link ? Head{*seq, std::string(link->hash)} : Head{*seq};
}

std::string HashOf(std::string_view bytes) {
  std::string hex(kHashDigits, '0');
  boost::algorithm::hex_lower(Sha256(bytes), hex.begin());
  return hex;
}

std::string_view TakeLine(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  return line;
}

std::string_view TextIn(const json::object& record, std::string_view key) {
  const json::value* value = record.if_contains(key);
  if (value == nullptr || !value->is_string()) return {};
  return value->get_string();
}

uint64_t NumberIn(const json::object& record, std::string_view key) {
  const json::value* value = record.if_contains(key);
  json::error_code ignored;
  return value != nullptr ? value->to_number<uint64_t>(ignored) : 0;
}

Outcome OutcomeOf(const json::object& record) {
  const std::string_view event = TextIn(record, "event");
  if (event == "denied" || event == "delegation_refused") return Outcome::kRefused;
  return event.ends_with("gap") ? Outcome::kRecordsLost : Outcome::kDone;
}

}  // namespace capfence::audit
