#include "store/secrets_key.h"

#include "base/files.h"
#include "graph/crypto.h"

namespace capfence {
namespace {

constexpr size_t kShortestKey = 32;
constexpr size_t kLongestKeyFile = 4096;

}  // namespace

Result<SecretsKey> SecretsKey::Open(const std::string& path) {
  SecretsKey key;
  CF_ASSIGN(key.bytes_, ReadFile(path, kLongestKeyFile));
  if (key.bytes_.size() >= kShortestKey) return key;
  return Fail(Code::kBadRequest, "{} has {} bytes, and the key of the secrets needs {} or more",
              path, key.bytes_.size(), kShortestKey);
}

Result<SecretsKey> SecretsKey::OpenOrMake(const std::string& path) {
  SecretsKey key;
  if (IdOfFile(path) == FileId()) {
    key.bytes_ = RandomBytes(kShortestKey);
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
