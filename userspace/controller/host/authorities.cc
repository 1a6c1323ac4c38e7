#include "controller/host/authorities.h"

#include <openssl/x509.h>

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "base/trust_files.h"
#include "certificates/authority.h"
#include "certificates/java_store.h"

namespace capfence {
namespace {

// What the broker trusts too. A host with no such file has no roots to pass on.
std::string HostRoots() {
  const char* chosen = std::getenv(X509_get_default_cert_file_env());
  return ReadFile(chosen != nullptr ? chosen : X509_get_default_cert_file()).value_or("");
}

std::vector<std::filesystem::path> EntriesIn(const std::string& folder) {
  std::error_code absent;
  return {std::filesystem::directory_iterator(folder, absent), {}};
}

}  // namespace

// It can't be guessed, so no other family learns of this one by it.
std::string Authorities::NewFolderName(SandboxId family) const {
  return fmt::format("{}/{}-{:016x}", trust_folder_, family, RandomNumber());
}

Result<std::string> Authorities::PemOf(SandboxId family) {
  if (folders_.contains(family) && IdOfFile(KeyPath(family)) != FileId())
    return ReadFile(KeyPath(family));
  const std::string& folder = folders_.try_emplace(family, NewFolderName(family)).first->second;
  unlink(fmt::format("{}/{}", folder, kAuthorityFile).c_str());
  CF_ASSIGN(const Authority authority, Authority::Make(fmt::format("capfence sandbox {}", family)));
  CF_TRY(MakeDirectories(key_folder_, 0700));
  CF_TRY(ReplaceFile(KeyPath(family), authority.Pem(), 0600));
  return authority.Pem();
}

// The authority's own file is written last, and so says that the others are there.
Result<std::string> Authorities::TrustFolderOf(SandboxId family) {
  CF_ASSIGN(const std::string pem, PemOf(family));
  const std::string& folder = folders_.at(family);
  const auto path_of = [&](const char* file) { return fmt::format("{}/{}", folder, file); };
  if (IdOfFile(path_of(kAuthorityFile)) != FileId()) return folder;
  CF_ASSIGN(const Authority authority, Authority::Read(pem));
  const std::string bundle = authority.CertificatePem() + HostRoots();
  CF_TRY(MakeDirectories(folder, 0755));
  CF_TRY(ReplaceFile(path_of(kBundleFile), bundle, 0644));
  CF_TRY(ReplaceFile(path_of(kJavaStoreFile), JavaTrustStore(bundle), 0644));
  CF_TRY(ReplaceFile(path_of(kAuthorityFile), authority.CertificatePem(), 0644));
  return folder;
}

void Authorities::Remove(SandboxId family) {
  const auto known = folders_.extract(family);
  if (!known) return;
  std::error_code absent;
  std::filesystem::remove_all(known.mapped(), absent);
  unlink(KeyPath(family).c_str());
}

void Authorities::Recover(const Graph& graph) {
  std::error_code ignored;
  const auto live_family_of = [&](const std::filesystem::path& path) -> SandboxId {
    const std::string name = path.filename();
    const SandboxId id = ParseUnsigned(name.substr(0, name.find('-'))).value_or(0);
    if (id != 0 && graph.LiveSandbox(id) == nullptr) std::filesystem::remove_all(path, ignored);
    return graph.LiveSandbox(id) != nullptr ? id : 0;
  };
  for (const auto& path : EntriesIn(trust_folder_)) {
    if (const SandboxId family = live_family_of(path)) folders_[family] = path;
  }
  for (const auto& path : EntriesIn(key_folder_)) {
    if (const SandboxId family = live_family_of(path))
      folders_.try_emplace(family, NewFolderName(family));
  }
}

}  // namespace capfence
