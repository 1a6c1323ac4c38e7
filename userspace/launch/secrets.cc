#include "launch/secrets.h"

#include <cstdlib>

#include "base/trust_files.h"

namespace capfence::launch {

Variables SecretVariables(const Placeholders& placeholders, const std::string& trust_folder) {
  const auto path_of = [&](const char* file) { return fmt::format("{}/{}", trust_folder, file); };
  Variables variables(placeholders.begin(), placeholders.end());
  // Each of these replaces a program's roots. OpenSSL, Go, httpx, Ruby and rustls read the first.
  for (const char* name :
       {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",
        "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"}) {
    variables.emplace_back(name, path_of(kBundleFile));
  }
  // These add to them.
  for (const char* name : {"NODE_EXTRA_CA_CERTS", "DENO_CERT"})
    variables.emplace_back(name, path_of(kAuthorityFile));
  variables.push_back(
      WithJavaOption(fmt::format("-Djavax.net.ssl.trustStore=\"{}\"", path_of(kJavaStoreFile))));
  return variables;
}

}  // namespace capfence::launch
