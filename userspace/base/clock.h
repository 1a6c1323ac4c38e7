// Expiry runs on the boot clock, as the hooks read it, so that setting the date moves no deadline.
// The wall clock is only for display.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

using BootTime = uint64_t;  // Nanoseconds of CLOCK_BOOTTIME.
inline constexpr uint64_t kNever = UINT64_MAX;
inline constexpr BootTime kMillisecond = 1'000'000;
inline constexpr BootTime kSecond = 1000 * kMillisecond;

BootTime BootNow();

// The date of `time` as the wall clock now stands, in RFC 3339, UTC, with microseconds.
std::string FormatTime(BootTime time);

// One or more of a whole number and a unit (ms, s, m, h, d), as in "1h30m". At most ten years.
Result<std::chrono::nanoseconds> ParseDuration(std::string_view text);

}  // namespace capfence
