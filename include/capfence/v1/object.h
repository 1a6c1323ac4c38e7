// What replies and requests are made of. Both keep their fields by name, so a release that adds a
// field changes the size of no type.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace capfence::v1 {

using Strings = std::vector<std::string>;

struct Internals;

// An immutable JSON object from the daemon. Copies share it, and a part keeps the whole alive.
class Object {
 public:
  // Any field, even one that is newer than this header. One that is absent, null or of another
  // type reads as empty, zero or false.
  bool Has(std::string_view key) const;
  std::string Text(std::string_view key) const;
  std::uint64_t Number(std::string_view key) const;
  bool Flag(std::string_view key) const;
  Strings Texts(std::string_view key) const;
  Object Child(std::string_view key) const;
  std::vector<Object> Children(std::string_view key) const;

  std::string ToJson() const;

 protected:
  std::optional<std::string> OptionalText(std::string_view key) const {
    return Has(key) ? std::optional(Text(key)) : std::nullopt;
  }
  std::optional<std::uint64_t> OptionalNumber(std::string_view key) const {
    return Has(key) ? std::optional(Number(key)) : std::nullopt;
  }
  template <typename T>
  std::vector<T> List(std::string_view key) const {
    std::vector<T> items;
    for (Object& item : Children(key)) items.push_back(T{std::move(item)});
    return items;
  }

 private:
  friend struct Internals;
  std::shared_ptr<const void> fields_;
};

// The fields of a request. Only those that were set are sent, so the daemon's defaults apply.
class Request {
 public:
  using Value = std::variant<bool, std::uint64_t, std::string, Strings>;

  // Any field, even one that is newer than this header.
  void Set(const std::string& key, Value value) { fields_[key] = std::move(value); }

  const std::map<std::string, Value>& fields() const { return fields_; }
  std::string ToJson() const;

 private:
  std::map<std::string, Value> fields_;
};

// Lets the setters of a request be chained.
template <typename Self>
class Builder : public Request {
 protected:
  Self& With(const std::string& key, Value value) {
    Set(key, std::move(value));
    return static_cast<Self&>(*this);
  }
  Self& WithAll(const Request& other) {
    for (const auto& [key, value] : other.fields()) Set(key, value);
    return static_cast<Self&>(*this);
  }

 private:
  friend Self;
  Builder() = default;
};

}  // namespace capfence::v1
