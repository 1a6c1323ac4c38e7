#include "graph/token.h"

#include "tests/fuzz/target.h"

namespace capfence {

// The corpus has a token that this key signed.
void Fuzz(std::string_view input) {
  static const Keyring kKeys = [] {
    Keyring keys;
    keys.Add(1, std::string(Keyring::kKeyBytes, 'k'));
    return keys;
  }();
  const Result<Claims> claims = kKeys.Verify(input);
  if (claims) return Require(kKeys.Sign(*claims) == input, "a token has one spelling");
  const Code code = claims.error().code;
  Require(code == Code::kMalformed || code == Code::kForged, "a bad token is malformed or forged");
}

}  // namespace capfence
