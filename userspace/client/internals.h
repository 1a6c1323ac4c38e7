// Access to the private parts of libcapfence's public types. This header is not installed.
#pragma once

#include <capfence/v1/client.h>

#include <boost/json/object.hpp>

#include "client/settings.h"

namespace capfence {

struct v1::Internals {
  static const boost::json::object& JsonOf(const Object& object);
  static Object Wrap(boost::json::object fields);
  static const Settings& SettingsOf(const Options& options) {
    return *static_cast<const Settings*>(options.settings_.get());
  }
};

}  // namespace capfence
