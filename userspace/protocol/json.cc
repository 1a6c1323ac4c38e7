#include "protocol/json.h"

#include <boost/json/serialize.hpp>

#include "base/encoding.h"

namespace capfence::protocol {
namespace {

std::string UrlText(const boost::json::value& value) {
  return value.is_string() ? EncodePercents(value.get_string()) : boost::json::serialize(value);
}

}  // namespace

std::string_view PathField(std::string_view path) {
  const size_t open = path.find('{');
  return open == std::string_view::npos ? "" : path.substr(open + 1, path.find('}') - open - 1);
}

EncodedRequest EncodeFields(std::string_view method, std::string_view path,
                            boost::json::object fields) {
  std::string target(path);
  if (const std::string_view name = PathField(path); !name.empty()) {
    target.replace(path.find('{'), name.size() + 2, UrlText(fields.at(name)));
    fields.erase(name);
  }
  if (method == "POST") return {target, boost::json::serialize(fields)};
  char separator = '?';
  for (const auto& [name, value] : fields) {
    target += std::exchange(separator, '&') + std::string(name) + '=' + UrlText(value);
  }
  return {target};
}

}  // namespace capfence::protocol
