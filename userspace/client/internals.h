// The way between the public types of libcapfence and those of this project. It is not installed.
#pragma once

#include <capfence/v1/client.h>

#include <boost/json/object.hpp>

#include "base/error.h"
#include "client/settings.h"

namespace capfence {

struct v1::Internals {
  static const boost::json::object& JsonOf(const Object& object);
  static Object Wrap(boost::json::object fields);
  static const Settings& SettingsOf(const Options& options) {
    return *static_cast<const Settings*>(options.settings_.get());
  }
};

// The whole reply, with the fields that no accessor knows.
inline const boost::json::object& JsonOf(const v1::Object& object) {
  return v1::Internals::JsonOf(object);
}
boost::json::object JsonOf(const v1::Request& request);

// A code that this build doesn't know becomes `system`.
Failure FailureOf(const v1::Error& error);

// For CF_ASSIGN.
template <typename T>
Result<T> Unwrap(const v1::Result<T>& result) {
  if (!result) return FailureOf(result.error());
  return result.value();
}

}  // namespace capfence
