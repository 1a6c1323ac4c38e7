// libcapfence as this project's own programs hold it: the typed calls, and any route as JSON.
#pragma once

#include <capfence/v1/client.h>

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/sockets.h"

namespace capfence {

// A route and its query. What is added to it is percent-encoded.
class Target {
 public:
  explicit Target(std::string_view route) : path_(route) {}

  Target& Segment(std::string_view bytes);
  Target& Query(std::string_view name, std::string_view bytes);  // Leaves out an empty value.

  std::string text() const { return path_ + query_; }

 private:
  std::string path_;
  std::string query_;
};

// A refusal comes back as the daemon's own Error, with its extra fields as facts.
class Client {
 public:
  explicit Client(std::string_view run_dir);
  explicit Client(v1::Options options) : typed_(std::move(options)) {}
  static Client FromEnvironment() { return Client(v1::Options()); }

  const v1::Client& typed() const { return typed_; }
  // Where the daemon is, if this runs in a microVM.
  static std::optional<VsockAddress> HostOfGuest();

  Result<boost::json::object> Get(const Target& target) const;
  Result<std::string> GetText(const Target& target) const;  // For a reply that is not JSON.
  Result<boost::json::object> Post(const Target& target, const boost::json::object& body) const;
  Result<boost::json::object> Delete(const Target& target) const;

 private:
  Result<boost::json::object> Call(std::string_view method, const Target& target,
                                   std::string_view body) const;

  v1::Client typed_;
};

// The fields of a reply. One that is absent, null or of another type reads as empty, or zero.
std::string_view StringAt(const boost::json::object& object, std::string_view key);
uint64_t NumberAt(const boost::json::object& object, std::string_view key);
bool FlagAt(const boost::json::object& object, std::string_view key);
const boost::json::object& ObjectAt(const boost::json::object& object, std::string_view key);
std::vector<std::string> StringsAt(const boost::json::object& object, std::string_view key);
std::vector<const boost::json::object*> ObjectsAt(const boost::json::object& object,
                                                  std::string_view key);

}  // namespace capfence
