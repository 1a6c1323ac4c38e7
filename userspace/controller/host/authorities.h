// Each family's certificate authority, under which its broker ends TLS. The key is in a file that
// no sandbox reaches, so that it outlives the daemon. The family's programs read the public files.
#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace capfence {

class Authorities {
 public:
  // The hooks let every sandbox read the folders in `trust_folder`, but not list it.
  Authorities(std::string key_folder, std::string trust_folder)
      : key_folder_(std::move(key_folder)), trust_folder_(std::move(trust_folder)) {}

  // Both make the authority if the family has none yet.
  Result<std::string> PemOf(SandboxId family);
  // The folder with the files of base/trust_files.h.
  Result<std::string> TrustFolderOf(SandboxId family);

  void Remove(SandboxId family);
  // Takes over the authorities of the live families, and removes the rest.
  void Recover(const Graph& graph);

 private:
  std::string KeyPath(SandboxId family) const { return fmt::format("{}/{}", key_folder_, family); }
  std::string NewFolderName(SandboxId family) const;

  std::string key_folder_;
  std::string trust_folder_;
  std::map<SandboxId, std::string> folders_;  // With every family that has a key.
};

}  // namespace capfence
