// Access to the private parts of libcapfence's public types. This header is not installed.
#pragma once

#include <capfence/v1/client.h>

#include <boost/json/object.hpp>

namespace capfence {

// What v1::Options hold.
struct Settings {
  std::string run_dir;
  std::string socket;
  std::chrono::milliseconds patience = std::chrono::seconds(10);
  std::optional<std::chrono::milliseconds> timeout;
  v1::Options::Observer observer;
};

struct v1::Internals {
  static const boost::json::object& JsonOf(const Object& object);
  static Object Wrap(boost::json::object fields);
  static const Settings& SettingsOf(const Options& options) {
    return *static_cast<const Settings*>(options.settings_.get());
  }
};

}  // namespace capfence
