// capfence key
#include "cli/commands/root.h"
#include "client/call.h"
#include "protocol/keys.h"

namespace capfence::cli {
namespace {

struct KeyFlags {
  std::optional<uint64_t> number;
};

Result<Report> ListKeys(const Context& context) {
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kListKeys));
  return Report{reply.json, ShowList(reply.json, "keys", {"key", "signs"})};
}

Result<Report> RotateKey(const Context& context) {
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kRotateKey));
  return Report{reply.json,
                fmt::format("Now signing with key {} at fence {}.\n", reply.key, reply.fence)};
}

Result<Report> RetireKey(const Context& context, const KeyFlags& flags) {
  CF_ASSIGN(const auto reply,
            Call(context.client, protocol::kRetireKey, {std::to_string(*flags.number)}));
  return Report{reply.json, fmt::format("Retired key {} at fence {}.\n", reply.key, reply.fence)};
}

}  // namespace

Command KeyCommand() {
  const auto flags = std::make_shared<KeyFlags>();
  std::vector<Command> commands = {
      {"list", "List the keys that verify tokens", "", ListKeys},
      {"rotate", "Sign with a new key; earlier tokens stay good", "", RotateKey},
      {"retire",
       "Stop accepting the tokens that a key signed",
       "1",
       Bind(RetireKey, flags),
       {{"N", &flags->number}}},
  };
  return {.name = "key",
          .summary = "Rotate the keys that sign tokens",
          .example = "rotate",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
