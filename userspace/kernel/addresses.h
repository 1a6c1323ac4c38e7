// Addresses and host names, in the forms that the maps have.
#pragma once

#include <capfence/names.h>

#include <string_view>

#include "policy/scope.h"

namespace capfence {

// With the scope's first port.
cf_endpoint EndpointOf(const NetScope& scope);
NetScope AddressOf(const cf_endpoint& endpoint);

// The key of a rule on `name`, or with `beneath` on the names beneath it. `seed` is cf_config's.
uint64_t KeyOfHost(uint64_t seed, std::string_view name, bool beneath);
// The keys of the rules that cover `name`.
cf_host_keys KeysOfHost(uint64_t seed, std::string_view name);

}  // namespace capfence
