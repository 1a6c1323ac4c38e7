// A company's proxy, through which the broker makes its connections.
#pragma once

#include <string>
#include <vector>

#include "broker/wire/redactor.h"
#include "policy/scope_set.h"

namespace capfence::broker {

struct UpstreamProxy {
  // `url` is http://[USER:PASSWORD@]HOST[:PORT]. Each of `bypass` is a scope of net:connect. No
  // error quotes the URL.
  static Result<UpstreamProxy> Parse(std::string_view url, const std::vector<std::string>& bypass);

  // Whether it is the way to this name or address. It never is to loopback.
  bool Carries(const Scope& destination) const;

  Scope address;                       // A name or an address, with its port.
  std::string authorization;           // For Proxy-Authorization, or empty.
  std::shared_ptr<const Swaps> swaps;  // They hide that. Null if it is empty.
  ScopeSet direct;
};

}  // namespace capfence::broker
