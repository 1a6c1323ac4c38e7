// Reads the fields of a request, from its JSON body or its query.
#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"

namespace capfence {

// A getter that meets a wrong type returns a default and keeps the error for Finish, so that a
// route reads all its fields and checks once.
class Fields {
 public:
  explicit Fields(boost::json::object object) : object_(std::move(object)) {}

  static Result<Fields> FromBody(std::string_view body);
  static Result<Fields> FromQuery(std::string_view query);

  // The work of some requests grows faster than their lists do.
  void LimitLists(size_t most) { longest_list_ = most; }

  bool Has(const char* name) { return Find(name) != nullptr; }
  std::string Required(const char* name);
  std::optional<std::string> Text(const char* name);
  std::vector<std::string> Texts(const char* name);
  std::optional<uint64_t> Number(const char* name);
  bool Flag(const char* name, bool otherwise = false);

  // The first error, or a field that nothing asked for.
  Result<> Finish() const;

 private:
  const boost::json::value* Find(const char* name);
  void Complain(const char* name, std::string_view problem);

  boost::json::object object_;
  std::set<std::string> asked_;
  std::optional<Error> error_;
  size_t longest_list_ = SIZE_MAX;
};

}  // namespace capfence
