#include "store/facts.h"

#include <algorithm>

#include "base/text.h"

namespace capfence {
namespace {

using Texts = std::vector<std::string>;

// A name starts a fact, which is a list unless a number or a text follows.
constexpr char kName = 'k';
constexpr char kNumber = 'n';
constexpr char kText = 't';
constexpr char kElement = 'e';

}  // namespace

std::string EncodeFacts(const std::vector<Fact>& facts) {
  std::string blob;
  const auto put = [&](char role, std::string_view text) { (blob += role).append(text) += '\0'; };
  for (const Fact& fact : facts) {
    put(kName, fact.name);
    if (const auto* number = std::get_if<uint64_t>(&fact.value)) {
      put(kNumber, std::to_string(*number));
    } else if (const auto* text = std::get_if<std::string>(&fact.value)) {
      put(kText, *text);
    } else {
      for (const std::string& element : std::get<Texts>(fact.value)) put(kElement, element);
    }
  }
  return blob;
}

std::vector<Fact> DecodeFacts(std::string_view blob) {
  std::vector<Fact> facts;
  while (blob.size() > 1) {
    const char role = blob.front();
    const std::string text(blob.substr(1, blob.find('\0', 1) - 1));
    blob.remove_prefix(std::min(text.size() + 2, blob.size()));
    if (role == kName) facts.push_back({text, Texts()});
    if (facts.empty()) continue;
    auto& value = facts.back().value;
    if (role == kNumber) value = ParseUnsigned(text).value_or(0);
    if (role == kText) value = text;
    if (auto* list = std::get_if<Texts>(&value); list != nullptr && role == kElement) {
      list->push_back(text);
    }
  }
  return facts;
}

}  // namespace capfence
