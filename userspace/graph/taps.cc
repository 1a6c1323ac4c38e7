#include "graph/taps.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

constexpr size_t kMacBytes = 6;

bool IsSameDevice(const Tap& a, const Tap& b) { return a.device == b.device && a.netns == b.netns; }

Change TapChange(const Graph& graph, const Principal& actor, Sandbox sandbox, const Tap& tap) {
  Change change = graph.NewChange(ChangeKind::kBindTap, actor);
  change.facts = FactsOf(sandbox);
  std::vector<std::string> bound;
  bound.reserve(sandbox.taps.size());
  for (const Tap& one : sandbox.taps) bound.push_back(Escape(one.device));
  change.facts.push_back({"taps", std::move(bound)});
  if (!tap.device.empty()) change.facts.push_back({"device", Escape(tap.device)});
  if (!tap.netns.empty()) change.facts.push_back({"netns", Escape(tap.netns)});
  if (!tap.addresses.empty()) change.facts.push_back({"addresses", FormatAddresses(tap)});
  if (tap.mac != 0) change.facts.push_back({"mac", FormatMac(tap.mac)});
  change.sandboxes.push_back(std::move(sandbox));
  return change;
}

}  // namespace

Result<> CheckDeviceName(std::string_view name) {
  constexpr size_t kLongest = 15;
  if (!name.empty() && name.size() <= kLongest &&
      name.find_first_of(std::string_view("/: \t\n\0", 6)) == std::string_view::npos)
    return {};
  return Fail(Code::kBadRequest,
              "{} is no name of a network device, which has 1 to {} bytes and no /, : or space",
              Quote(name), kLongest);
}

Result<NetScope> ParseGuestAddress(std::string_view text) {
  const size_t slash = std::min(text.find('/'), text.size());
  const bool is_bare_ipv6 = std::ranges::count(text, ':') > 1 && !text.starts_with('[');
  const Result<NetScope> scope = ParseNet(
      is_bare_ipv6 ? fmt::format("[{}]{}", text.substr(0, slash), text.substr(slash)) : text);
  if (!scope)
    return Fail(Code::kBadRequest, "bad address {}: {}", Quote(text), scope.error().detail);
  if (scope->first_port == 0 && scope->last_port == UINT16_MAX) return *scope;
  return Fail(Code::kBadRequest, "bad address {}: a guest's address has no port", Quote(text));
}

Result<uint64_t> ParseMac(std::string_view text) {
  uint64_t mac = 0;
  bool is_valid = text.size() == 3 * kMacBytes - 1;
  for (size_t i = 0; is_valid && i < kMacBytes; ++i) {
    const std::string_view digits = text.substr(3 * i, 2);
    uint8_t byte = 0;
    is_valid = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end() &&
               (i == 0 || text[3 * i - 1] == ':' || text[3 * i - 1] == '-');
    mac |= uint64_t{byte} << 8 * i;
  }
  if (!is_valid)
    return Fail(Code::kBadRequest, "bad MAC {}: write it as 52:54:00:12:34:56", Quote(text));
  if (mac != 0 && (mac & 1) == 0) return mac;
  return Fail(Code::kBadRequest, "bad MAC {}: it is zero or multicast", Quote(text));
}

std::string FormatMac(uint64_t mac) {
  std::array<uint8_t, kMacBytes> bytes{};
  for (size_t i = 0; i < kMacBytes; ++i) bytes[i] = static_cast<uint8_t>(mac >> 8 * i);
  return fmt::format("{:02x}", fmt::join(bytes, ":"));
}

std::vector<std::string> FormatAddresses(const Tap& tap) {
  std::vector<std::string> texts;
  std::ranges::transform(tap.addresses, std::back_inserter(texts), FormatNet);
  return texts;
}

Result<Change> PlanBindTap(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                           const Tap& tap) {
  const auto is_same = std::bind_front(IsSameDevice, std::cref(tap));
  for (const Sandbox* other : graph.LiveSandboxes()) {
    if (other != &sandbox && std::ranges::any_of(other->taps, is_same))
      return Fail(Code::kNameTaken, "tap {} is bound to sandbox {}", Quote(tap.device),
                  other->name);
  }
  Sandbox next = sandbox;
  std::erase_if(next.taps, is_same);
  if (next.taps.size() >= kMostTapsOfSandbox)
    return Fail(Code::kLimit, "a sandbox has at most {} taps", kMostTapsOfSandbox);
  next.taps.push_back(tap);
  return TapChange(graph, actor, std::move(next), tap);
}

Result<Change> PlanUnbindTap(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                             const Tap& tap) {
  Sandbox next = sandbox;
  const auto is_meant = [&](const Tap& one) {
    return tap.device.empty() ||
           (one.device == tap.device && (tap.netns.empty() || one.netns == tap.netns));
  };
  if (std::erase_if(next.taps, is_meant) == 0 && !tap.device.empty())
    return Fail(Code::kNotFound, "sandbox {} has no tap {}", sandbox.name, Quote(tap.device));
  Change change = TapChange(graph, actor, std::move(next), tap);
  change.only_restricts = true;
  return change;
}

}  // namespace capfence
