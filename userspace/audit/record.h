// A record as a line of the log, and its link in the hash chain. docs/reference/audit-records.md
// gives the format.
#pragma once

#include <boost/json/object.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace capfence::audit {

inline constexpr size_t kHashDigits = 64;

// Ends a line that a crash left unfinished, in a file that can't be truncated.
inline constexpr std::string_view kTornMark = " torn";

// The end of a chain. The default is that of an empty log.
struct Head {
  uint64_t seq = 0;
  std::string hash = std::string(kHashDigits, '0');

  bool operator==(const Head&) const = default;
};

// The fields that every record starts with.
boost::json::object NewRecord(uint64_t seq, BootTime time, std::string_view event, uint64_t fence);

// One line of JSON, with no raw character that could drive a terminal or end a line.
std::string InertJson(const boost::json::object& object);

// The line of the record that follows `head`, which moves on to it. Lines here have no line end.
std::string Seal(const boost::json::object& record, Head& head);

struct Link {
  std::string_view prev;
  std::string_view hash;
  std::string_view hashed;  // The part of the line that `hash` covers.
};

// These need no parser. A torn line has no number.
std::optional<uint64_t> SeqOf(std::string_view line);
uint64_t FenceOf(std::string_view line);
std::optional<Link> LinkOf(std::string_view line);
std::optional<Head> HeadAt(std::string_view line);
std::string HashOf(std::string_view bytes);

std::string_view TakeLine(std::string_view& lines);

// A field that is absent or of another type reads as empty, or zero.
std::string_view TextIn(const boost::json::object& record, std::string_view key);
uint64_t NumberIn(const boost::json::object& record, std::string_view key);

enum class Outcome : uint8_t { kDone, kRefused, kRecordsLost };
Outcome OutcomeOf(const boost::json::object& record);

}  // namespace capfence::audit
