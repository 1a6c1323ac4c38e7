// Secrets. A value goes in, and no reply has it.
#pragma once

#include <map>

#include "protocol/common.h"

namespace capfence::protocol {

struct Secret {
  std::string name;
  Strings hosts;
  std::string env, prefix;
  uint64_t version = 0;
  std::string changed;
  bool readable = false;
  Omittable<uint64_t> owner;
  bool temporary = false;
};
CF_DESCRIBE(Secret, (), (name, hosts, env, prefix, version, changed, readable, owner, temporary),
            {"name", "To the operator, a user's is NAME@UID."},
            {"owner", "A uid. Absent for the operator."},
            {"temporary", "It ends with the process that added it."}, {"hosts", "Each HOST:PORT."},
            {"env", "The variable that gets its placeholder."},
            {"prefix", "What its placeholders start with."}, {"version", "Each rotation adds one."},
            {"changed", "When it was added or last rotated.", kTime},
            {"readable", "False if it was stored under another key than the daemon has."})

struct SecretList {
  std::vector<Secret> secrets;
};
CF_DESCRIBE(SecretList, (), (secrets))

struct SecretName {
  std::string name;
};
CF_DESCRIBE(SecretName, (), (name))

struct SecretValue : SecretName {
  std::string value;
};
CF_DESCRIBE(SecretValue, (SecretName), (value),
            {"value", "8 to 8,192 characters of printable ASCII."})

struct NewSecret : SecretValue {
  Strings hosts;
  std::optional<std::string> env;
  bool ends_with_caller = false;
};
CF_DESCRIBE(NewSecret, (SecretValue), (hosts, env, ends_with_caller),
            {"ends_with_caller", "Remove it when the process that opened the connection exits."},
            {"hosts",
             "Each HOST[:PORT]. The port is 443 unless it is given.",
             {.least = 1, .most = 16}},
            {"env", "The default is the name, in capitals."})

struct ChangedSecret : Secret {
  uint64_t fence = 0;
};
CF_DESCRIBE(ChangedSecret, (Secret), (fence), {"fence", "", kFenceNumber})

struct RemovedSecret : Committed {
  std::string name;
  uint64_t revoked = 0;
};
CF_DESCRIBE(RemovedSecret, (Committed), (name, revoked), {"revoked", "A count of capabilities."})

struct EnvironmentQuery {
  std::optional<std::string> sandbox;
  bool files = false;
};
CF_DESCRIBE(EnvironmentQuery, (), (sandbox, files), {"sandbox", "The default is the caller's own."},
            {"files", "Also send the files of trust_dir, which a microVM's guest can't open."})

struct Environment {
  std::map<std::string, std::string> placeholders;
  std::optional<std::string> trust_dir;
  std::map<std::string, std::string> files;
};
CF_DESCRIBE(Environment, (), (placeholders, trust_dir, files), {"placeholders", "By variable."},
            {"trust_dir", "Null if the broker ends no TLS for this sandbox."},
            {"files", "In base64url, by name."})

inline constexpr Operation<Empty, SecretList> kListSecrets{
    "GET", "/v1/secrets", "listSecrets",
    "List the secrets, or those that the caller's sandbox holds"};
inline constexpr Operation<NewSecret, ChangedSecret> kAddSecret{"POST", "/v1/secrets", "addSecret",
                                                                "Store a secret"};
inline constexpr Operation<SecretValue, ChangedSecret> kRotateSecret{
    "POST", "/v1/secrets/{name}/rotate", "rotateSecret", "Give a secret a new value"};
inline constexpr Operation<SecretName, RemovedSecret> kRemoveSecret{
    "DELETE", "/v1/secrets/{name}", "removeSecret",
    "Remove a secret, and revoke each capability that names it"};
inline constexpr Operation<EnvironmentQuery, Environment> kGetEnvironment{
    "GET", "/v1/environment", "getEnvironment",
    "What a sandbox's programs need in order to use its secrets"};

}  // namespace capfence::protocol
