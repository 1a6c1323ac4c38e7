// Java reads no PEM, and OpenSSL before 3.2 can't mark a certificate of a PKCS#12 file as trusted.
// So this writes Java's own format, JKS, which every JVM reads.
#pragma once

#include <string>
#include <string_view>

namespace capfence {

// A trust store of the certificates in `pem`, with Java's usual password, "changeit".
std::string JavaTrustStore(std::string_view pem);

}  // namespace capfence
