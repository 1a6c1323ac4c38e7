#include "store/high_water.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "graph/token.h"
#include "store/facts.h"
#include "store/rows.h"

namespace capfence {
namespace {

using Strings = std::vector<std::string>;

uint64_t KeyNumber(const std::string& id) { return ParseUnsigned(id).value_or(0); }

// If the mark is of another store, a key here with the same number is a different key.
Result<> RaiseKeys(Database& database, const HighWater& now, const HighWater& mark,
                   std::vector<Fact>& facts) {
  const uint64_t highest = KeyNumber(mark.key_ids.back());
  const bool same_store = now.store_id == mark.store_id;
  Strings dropped;
  for (const std::string& id : now.key_ids) {
    if (KeyNumber(id) > highest || (same_store && std::ranges::count(mark.key_ids, id) > 0))
      continue;
    CF_TRY(database.Run("DELETE FROM keys WHERE id = ?", {KeyNumber(id)}));
    dropped.push_back(id);
  }
  if (same_store && !dropped.empty()) facts.push_back({"retired_keys", dropped});
  if (KeyNumber(now.key_ids.back()) >= highest + (same_store ? 0 : 1)) return {};
  facts.push_back({"key", highest + 1});
  return database.Run("INSERT INTO keys VALUES (?, ?)",
                      {highest + 1, Blob{RandomBytes(Keyring::kKeyBytes)}});
}

}  // namespace

Result<HighWater> MeasureHighWater(Database& database) {
  HighWater mark;
  EpochNumber latest = 0;
  CF_TRY(database.Read(
      "SELECT store_id, fence_mark, sandbox_id_mark, (SELECT max(number) FROM epochs) AS latest, "
      "(SELECT number FROM epochs WHERE was_bound ORDER BY number DESC LIMIT 1) AS bound FROM meta",
      {}, [&](Row& row) {
        mark = {row.Number("store_id"), row.Number("fence_mark"), row.Number("sandbox_id_mark")};
        latest = row.Number("latest");
        mark.last_bound = row.Number("bound");
      }));
  CF_ASSIGN(mark.latest, ReadEpochRows(database, latest));
  CF_ASSIGN(mark.key_ids, database.Select("id", "SELECT id FROM keys ORDER BY id"));
  if (mark.key_ids.empty()) return database.Damaged("it has no key");
  return mark;
}

Result<> WriteHighWater(const std::string& path, const HighWater& mark) {
  const Epoch& epoch = mark.latest;
  Strings links;
  for (const auto& [written, resolved] : epoch.resolved_paths) {
    links.insert(links.end(), {written, resolved});
  }
  const SyscallSet& syscalls = epoch.policy.syscalls;
  return ReplaceFile(path,
                     EncodeFacts({{"store_id", mark.store_id},
                                  {"fence_mark", mark.fence_mark},
                                  {"sandbox_id_mark", mark.sandbox_id_mark},
                                  {"last_bound", mark.last_bound},
                                  {"epoch", epoch.number},
                                  {"text", epoch.text},
                                  {"published_at", epoch.published_at},
                                  {"wide_deny", uint64_t{epoch.deny_reach == DenyReach::kWide}},
                                  {"links", links},
                                  {"syscalls", Strings(syscalls.begin(), syscalls.end())},
                                  {"keys", mark.key_ids}}),
                     0600);
}

Result<std::optional<HighWater>> ReadHighWater(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  CF_ASSIGN(const std::string blob, ReadFile(path));
  const std::vector<Fact> facts = DecodeFacts(blob);
  const auto number = std::bind_front(ValueOf<uint64_t>, std::cref(facts));
  const auto text = std::bind_front(ValueOf<std::string>, std::cref(facts));
  const auto list = std::bind_front(ValueOf<Strings>, std::cref(facts));
  const Strings syscalls = list("syscalls");
  HighWater mark{number("store_id"),
                 number("fence_mark"),
                 number("sandbox_id_mark"),
                 {.number = number("epoch"),
                  .text = text("text"),
                  .policy = {.syscalls = {syscalls.begin(), syscalls.end()}},
                  .published_at = text("published_at"),
                  .deny_reach = number("wide_deny") != 0 ? DenyReach::kWide : DenyReach::kOwnTable},
                 number("last_bound"),
                 list("keys")};
  const Strings links = list("links");
  for (size_t i = 0; i + 1 < links.size(); i += 2)
    mark.latest.resolved_paths[links[i]] = links[i + 1];
  if (!mark.key_ids.empty()) return mark;
  return Fail(Code::kSystem, "{} is damaged: remove it, if the state store is the latest", path);
}

Result<std::vector<Fact>> RaiseTo(Database& database, const HighWater& mark) {
  CF_ASSIGN(const HighWater now, MeasureHighWater(database));
  std::vector<Fact> facts;
  if (now.latest.number < mark.latest.number) {
    CF_TRY(WriteEpoch(database, mark.latest));
    facts.push_back({"epoch", mark.latest.number});
  }
  // If the restored copy lacks the epoch that made classes stale, the next epoch is marked bound in
  // its place.
  if (now.last_bound < mark.last_bound) {
    CF_TRY(
        database.Run("UPDATE epochs SET was_bound = 1 WHERE number = "
                     "(SELECT min(number) FROM epochs WHERE number >= ?)",
                     {mark.last_bound}));
  }
  CF_TRY(RaiseKeys(database, now, mark, facts));
  CF_TRY(database.Run(
      "UPDATE meta SET fence_mark = max(fence_mark, ?), sandbox_id_mark = max(sandbox_id_mark, ?)",
      {mark.fence_mark, mark.sandbox_id_mark}));
  return facts;
}

}  // namespace capfence
