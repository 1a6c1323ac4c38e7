#include "store/secrets_key.h"

#include "base/files.h"
#include "graph/crypto.h"

namespace capfence {

Result<SecretsKey> SecretsKey::Open(const std::string& path) {
  SecretsKey key;
  CF_ASSIGN(key.bytes_, ReadKeyFile(path, "the key of the secrets"));
  return key;
}

Result<SecretsKey> SecretsKey::OpenOrMake(const std::string& path) {
  SecretsKey key;
  if (IdOfFile(path) == FileId()) {
    key.bytes_ = RandomBytes(32);
  } else {
    CF_ASSIGN(key, Open(path));
  }
  key.own_path_ = path;
  return key;
}

Result<> SecretsKey::KeepFile() const {
  if (own_path_.empty() || IdOfFile(own_path_) != FileId()) return {};
  return ReplaceFile(own_path_, bytes_, 0600);
}

}  // namespace capfence
