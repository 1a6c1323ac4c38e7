#include "broker/wire/credentials.h"

#include <algorithm>

#include "base/encoding.h"

namespace capfence::broker {
namespace {

constexpr std::string_view kBasic = "Basic ";

std::string_view TokenOfBasic(std::string_view value) {
  return value.substr(std::min(value.find_first_not_of(' ', kBasic.size()), value.size()));
}

// The user and the password, if the field has Basic authentication.
std::optional<std::string> DecodeBasic(const Field& field) {
  if (!SameName(field.name, "Authorization") ||
      !SameName(field.value.substr(0, kBasic.size()), kBasic))
    return std::nullopt;
  return DecodeBase64(TokenOfBasic(field.value));
}

bool Mentions(std::string_view text, const Credential& credential) {
  return text.find(credential.placeholder) != std::string_view::npos;
}

std::pair<size_t, const Credential*> FirstPlaceholder(
    std::string_view text, size_t from, const std::vector<const Credential*>& credentials) {
  std::pair<size_t, const Credential*> first(std::string_view::npos, nullptr);
  for (const Credential* one : credentials) {
    const size_t at = text.find(one->placeholder, from);
    if (at < first.first) first = {at, one};
    if (at == from) break;
  }
  return first;
}

}  // namespace

void Credentials::Update(const std::vector<Credential>& current) {
  constexpr size_t kMostEarlier = 32;
  if (current == current_) return;
  earlier_.insert(earlier_.begin(), current_.begin(), current_.end());
  std::erase_if(earlier_,
                [&](const Credential& one) { return std::ranges::count(current, one) > 0; });
  earlier_.resize(std::min(earlier_.size(), kMostEarlier));
  current_ = current;
  Swaps swaps;
  for (const auto* list : {&current_, &earlier_}) {
    for (const Credential& one : *list) {
      if (!one.value.empty()) AddSwapsFor(one.value, one.placeholder, swaps);
    }
  }
  swaps_ = std::make_shared<const Swaps>(std::move(swaps));
}

std::vector<std::string> Credentials::UsedBy(const Head& request) const {
  std::vector<std::string> names;
  for (const Field& field : request.fields) {
    const std::optional<std::string> basic = DecodeBasic(field);
    for (const auto* list : {&current_, &earlier_}) {
      for (const Credential& one : *list) {
        if ((Mentions(field.value, one) || (basic && Mentions(*basic, one))) &&
            std::ranges::count(names, one.name) == 0)
          names.push_back(one.name);
      }
    }
  }
  return names;
}

Result<std::shared_ptr<const Swaps>> Credentials::Insert(
    Head& request, const std::function<bool(const std::string&)>& is_allowed) const {
  std::shared_ptr<const Swaps> swaps = swaps_;
  std::vector<const Credential*> allowed;
  for (const Credential& one : current_) {
    if (is_allowed(one.name)) allowed.push_back(&one);
  }
  size_t bytes = 0;
  for (Field& field : request.fields) {
    if (SameName(field.name, "Host")) continue;
    std::string basic = DecodeBasic(field).value_or("");
    const bool is_basic = FirstPlaceholder(basic, 0, allowed).second != nullptr;
    std::string& text = is_basic ? basic : field.value;
    // It never looks at what it has put in, where part of a value could complete a placeholder.
    for (size_t from = 0; true;) {
      const auto [at, found] = FirstPlaceholder(text, from, allowed);
      if (found == nullptr) break;
      if (found->value.empty())
        return Fail(Code::kIoError,
                    "the daemon can't read the secret {}: `capfence secret list` says why",
                    found->name);
      bytes += found->value.size();
      if (bytes > kMostHeadBytes)
        return Fail(Code::kLimit, "a request's head has at most {} bytes", kMostHeadBytes);
      text.replace(at, found->placeholder.size(), found->value);
      from = at + found->value.size();
      field.has_secret = true;
    }
    if (!is_basic) continue;
    // Its first and last characters of base64 have bits of both the value and the client's text.
    auto with_basic = std::make_shared<Swaps>(*swaps);
    with_basic->emplace_back(EncodeBase64(basic), std::string(TokenOfBasic(field.value)));
    field.value = std::string(kBasic) + with_basic->back().from;
    swaps = std::move(with_basic);
  }
  return swaps;
}

}  // namespace capfence::broker
