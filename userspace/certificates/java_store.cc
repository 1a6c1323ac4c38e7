#include "certificates/java_store.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include <array>
#include <memory>
#include <vector>

#include "base/encoding.h"

namespace capfence {
namespace {

std::string Counted(std::string_view bytes, size_t count_bytes) {
  return BigEndian(bytes.size(), count_bytes).append(bytes);
}

// It decodes only the base64, since parsing a system's roots takes a tenth of a second.
std::vector<std::string> CertificatesIn(std::string_view pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  std::vector<std::string> certificates;
  unsigned char* bytes = nullptr;
  long size = 0;
  while (PEM_bytes_read_bio(&bytes, &size, nullptr, PEM_STRING_X509, memory.get(), nullptr,
                            nullptr) == 1) {
    certificates.emplace_back(reinterpret_cast<const char*>(bytes), size);
    OPENSSL_free(bytes);
  }
  ERR_clear_error();  // It is how the end is found.
  return certificates;
}

}  // namespace

std::string JavaTrustStore(std::string_view pem) {
  constexpr uint32_t kMagic = 0xfeedfeed;
  constexpr uint32_t kVersion = 2;
  constexpr uint32_t kTrustedCertificate = 2;
  const std::vector<std::string> certificates = CertificatesIn(pem);
  std::string store =
      BigEndian(kMagic, 4) + BigEndian(kVersion, 4) + BigEndian(certificates.size(), 4);
  for (size_t i = 0; i < certificates.size(); ++i) {
    // The kind of entry, its alias, its date, and the certificate's type and bytes.
    store += BigEndian(kTrustedCertificate, 4) + Counted(fmt::format("root-{}", i), 2) +
             BigEndian(0, 8) + Counted("X.509", 2) + Counted(certificates[i], 4);
  }
  // The format ends in a SHA-1 of the password in UTF-16, a fixed phrase, and all of the above.
  std::string checked;
  for (const char c : std::string_view("changeit")) checked += BigEndian(c, 2);
  checked += "Mighty Aphrodite" + store;
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(checked.data()), checked.size(), digest.data());
  return store.append(digest.begin(), digest.end());
}

}  // namespace capfence
