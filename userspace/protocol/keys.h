// The keys that sign tokens.
#pragma once

#include "protocol/common.h"

namespace capfence::protocol {

struct Key {
  uint64_t key = 0;
  bool signs = false;
};
CF_DESCRIBE(Key, (), (key, signs))

struct KeyList {
  std::vector<Key> keys;
};
CF_DESCRIBE(KeyList, (), (keys))

struct KeyNumber {
  std::string key;
};
CF_DESCRIBE(KeyNumber, (), (key), {"key", "", {.is_number = true}})

struct KeyChange {
  uint64_t key = 0;
  uint64_t fence = 0;
};
CF_DESCRIBE(KeyChange, (), (key, fence), {"fence", "", kFenceNumber})

inline constexpr Operation<Empty, KeyList> kListKeys{"GET", "/v1/keys", "listKeys",
                                                     "List the keys that verify tokens"};
inline constexpr Operation<Empty, KeyChange> kRotateKey{"POST", "/v1/keys", "rotateKey",
                                                        "Sign with a new key"};
inline constexpr Operation<KeyNumber, KeyChange> kRetireKey{
    "DELETE", "/v1/keys/{key}", "retireKey", "Stop accepting the tokens that a key signed"};

}  // namespace capfence::protocol
