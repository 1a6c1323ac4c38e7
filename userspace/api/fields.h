// Reads a request's struct from its path, and from its JSON body or its query.
#pragma once

#include <set>

#include "base/error.h"
#include "protocol/json.h"

namespace capfence {

class Fields {
 public:
  static Result<Fields> FromBody(std::string_view body);
  static Result<Fields> FromQuery(std::string_view query);

  void SetPathField(std::string_view name, std::string value) {
    in_path_ = {name, std::move(value)};
  }
  // The work of some requests grows faster than their lists do.
  void LimitLists(size_t most) { longest_list_ = most; }

  // Fails on a field that the struct lacks, or else on the first that is missing or of a wrong
  // type.
  template <typename Request>
  Result<Request> Read() {
    Request request;
    protocol::ForEachField(request,
                           [this](std::string_view name, auto& field) { this->Read(name, field); });
    CF_TRY(Finish());
    return request;
  }

 private:
  Fields(boost::json::object object, bool from_query)
      : object_(std::move(object)), from_query_(from_query) {}

  void Read(std::string_view name, std::string& field);
  void Read(std::string_view name, std::optional<std::string>& field);
  void Read(std::string_view name, protocol::Strings& field);
  void Read(std::string_view name, std::optional<protocol::Strings>& field);
  void Read(std::string_view name, uint64_t& field);
  void Read(std::string_view name, std::optional<uint64_t>& field);
  void Read(std::string_view name, bool& field);
  const boost::json::value* Find(std::string_view name);
  void Complain(std::string_view name, std::string_view problem);
  Result<> Finish() const;

  boost::json::object object_;
  bool from_query_;  // Its values are all strings.
  std::pair<std::string_view, std::string> in_path_;
  std::set<std::string_view> known_;
  std::optional<Error> error_;
  size_t longest_list_ = SIZE_MAX;
};

}  // namespace capfence
