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
  size_t bytes = 0;
  for (Field& field : request.fields) {
    if (SameName(field.name, "Host")) continue;
    std::optional<std::string> basic = DecodeBasic(field);
    const auto is_mentioned = [&](const Credential& one) { return Mentions(*basic, one); };
    if (basic && std::ranges::none_of(current_, is_mentioned)) basic.reset();
    std::string& text = basic ? *basic : field.value;
    for (const Credential& one : current_) {
      for (size_t at = 0;
           (at = text.find(one.placeholder, at)) != std::string::npos && is_allowed(one.name);
           at += one.value.size()) {
        if (one.value.empty())
          return Fail(Code::kIoError,
                      "the daemon can't read the secret {}: `capfence secret list` says why",
                      one.name);
        if ((bytes += one.value.size()) > kMostHeadBytes)
          return Fail(Code::kLimit, "a request's head has at most {} bytes", kMostHeadBytes);
        text.replace(at, one.placeholder.size(), one.value);
        field.has_secret = true;
      }
    }
    if (!basic) continue;
    // Its first and last characters of base64 have bits of both the value and the client's text.
    auto with_basic = std::make_shared<Swaps>(*swaps);
    with_basic->emplace_back(EncodeBase64(*basic), std::string(TokenOfBasic(field.value)));
    field.value = std::string(kBasic) + with_basic->back().from;
    swaps = std::move(with_basic);
  }
  return swaps;
}

}  // namespace capfence::broker
