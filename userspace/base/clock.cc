#include "base/clock.h"

#include <array>
#include <atomic>
#include <ctime>

#include "base/text.h"

namespace capfence {
namespace {

constexpr uint64_t kDay = 86400 * kSecond;
constexpr int64_t kClockStep = kSecond / 20;
constexpr uint64_t kLongestDuration = 3650 * kDay;

uint64_t Read(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * kSecond + static_cast<uint64_t>(now.tv_nsec);
}

uint64_t NanosecondsIn(std::string_view unit) {
  if (unit == "ms") return kSecond / 1000;
  if (unit == "s") return kSecond;
  if (unit == "m") return 60 * kSecond;
  if (unit == "h") return 3600 * kSecond;
  return unit == "d" ? kDay : 0;
}

std::string_view Take(std::string_view& text, size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

BootTime BootNow() { return Read(CLOCK_BOOTTIME); }

std::string FormatTime(BootTime time) {
  // The two clocks can't be read at one instant, so their offset is kept. Otherwise the same time
  // could be formatted differently twice.
  static std::atomic<uint64_t> boot_date = 0;
  const uint64_t measured = Read(CLOCK_REALTIME) - BootNow();
  if (std::abs(static_cast<int64_t>(measured - boot_date)) > kClockStep) boot_date = measured;
  const uint64_t wall = boot_date + time;
  const auto seconds = static_cast<time_t>(wall / kSecond);
  tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> date{};
  strftime(date.data(), date.size(), "%FT%T", &parts);
  return fmt::format("{}.{:06}Z", date.data(), wall % kSecond / 1000);
}

Result<std::chrono::nanoseconds> ParseDuration(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  uint64_t total = 0;
  std::string_view rest = text;
  do {
    const auto count = ParseUnsigned(Take(rest, rest.find_first_not_of(kDigits)));
    const uint64_t unit = NanosecondsIn(Take(rest, rest.find_first_of(kDigits)));
    if (!count || unit == 0) {
      return Fail(Code::kBadRequest,
                  "{} is not a duration: write a whole number and ms, s, m, h or d, as in 10m",
                  Quote(text));
    }
    if (*count > (kLongestDuration - total) / unit) {
      return Fail(Code::kBadRequest, "the duration {} is more than ten years", Quote(text));
    }
    total += *count * unit;
  } while (!rest.empty());
  if (total == 0) return Fail(Code::kBadRequest, "the duration {} is zero", Quote(text));
  return std::chrono::nanoseconds(total);
}

}  // namespace capfence
