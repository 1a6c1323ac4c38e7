#include "cli/flags/amounts.h"

#include <charconv>
#include <cmath>

#include "base/text.h"

namespace capfence::cli {
namespace {

// Leaves the unit in `text`. 0 if there is no number.
double TakeNumber(std::string_view& text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  text.remove_prefix(end - text.begin());
  return error == std::errc() && std::isfinite(number) ? number : 0;
}

}  // namespace

Result<uint64_t> ParseMemory(std::string_view text) {
  std::string_view rest = text;
  const double number = TakeNumber(rest);
  std::string unit(rest);
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  int power = unit.empty() || unit == "b" ? 0 : -1;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    if (unit == letter || unit == letter + "b" || unit == letter + "i" || unit == letter + "ib") {
      power = 10 * (1 + static_cast<int>(std::string_view("kmgt").find(letter)));
    }
  }
  const double bytes = std::ldexp(number, power);
  if (power >= 0 && bytes >= 0x1p20 && bytes <= 0x1p52) return static_cast<uint64_t>(bytes);
  return Fail(Code::kBadRequest, "--memory takes a size of 1M or more, such as 512M or 2G, not {}",
              Quote(text));
}

Result<uint64_t> ParseCpus(std::string_view text) {
  std::string_view rest = text;
  const double cpus = TakeNumber(rest);
  if (rest.empty() && cpus >= 0.01 && cpus <= 10'000)
    return static_cast<uint64_t>(std::llround(cpus * 1000));
  return Fail(Code::kBadRequest,
              "--cpus takes a number from 0.01 to 10000, such as 0.5 or 2, not {}", Quote(text));
}

}  // namespace capfence::cli
