// The files with which a sandbox's programs trust its certificate authority.
#pragma once

#include <array>

namespace capfence {

inline constexpr const char* kAuthorityFile = "authority.pem";
// These two have the host's own roots too.
inline constexpr const char* kBundleFile = "bundle.pem";
inline constexpr const char* kJavaStoreFile = "bundle.jks";

inline constexpr std::array kTrustFiles = {kAuthorityFile, kBundleFile, kJavaStoreFile};

}  // namespace capfence
