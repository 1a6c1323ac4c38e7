#include "store/rows.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "graph/taps.h"
#include "policy/parser.h"
#include "store/facts.h"

namespace capfence {
namespace {

std::string Join(const std::vector<Scope>& scopes) {
  std::string joined;
  for (const std::string& text : FormatScopes(scopes)) joined += text + '\0';
  return joined;
}

Result<std::vector<Scope>> Split(Class cls, std::string_view joined, Use use) {
  std::vector<Scope> scopes;
  while (!joined.empty()) {
    const std::string_view text = joined.substr(0, joined.find('\0'));
    CF_ASSIGN(Scope scope, ParseScope(cls, text, use));
    scopes.push_back(std::move(scope));
    joined.remove_prefix(std::min(text.size() + 1, joined.size()));
  }
  return scopes;
}

std::string EncodeTaps(const std::vector<Tap>& taps) {
  std::string blob;
  for (const Tap& tap : taps) {
    for (const std::string& field : {tap.device, tap.netns, std::to_string(tap.mac),
                                     fmt::to_string(fmt::join(FormatAddresses(tap), " "))})
      blob += field + '\0';
  }
  return blob;
}

Result<std::vector<Tap>> DecodeTaps(std::string_view blob) {
  const auto take_field = [&] {
    std::string field(blob.substr(0, blob.find('\0')));
    blob.remove_prefix(std::min(field.size() + 1, blob.size()));
    return field;
  };
  std::vector<Tap> taps;
  while (!blob.empty()) {
    Tap& tap = taps.emplace_back(Tap{take_field(), take_field()});
    tap.mac = ParseUnsigned(take_field()).value_or(0);
    const std::string addresses = take_field();
    for (const std::string_view text : SplitNames(addresses)) {
      CF_ASSIGN(tap.addresses.emplace_back(), ParseGuestAddress(text));
    }
  }
  return taps;
}

Result<> Write(Database& database, const Sandbox& sandbox) {
  const ProcessId process = sandbox.ends_with.value_or(ProcessId{});
  return database.Insert("REPLACE INTO sandboxes",
                         {{"id", sandbox.id},
                          {"name", sandbox.name},
                          {"group_name", sandbox.group},
                          {"epoch", sandbox.epoch},
                          {"suspended", uint64_t{sandbox.suspended}},
                          {"ends_with_pid", static_cast<uint64_t>(process.pid)},
                          {"ends_with_start", process.start_ticks},
                          {"destroyed_at", sandbox.destroyed_at},
                          {"scratch", Blob{sandbox.scratch}},
                          {"parent", sandbox.parent},
                          {"suspended_by_name", uint64_t{sandbox.suspended_by_name}},
                          {"learning", uint64_t{sandbox.learning}},
                          {"network", sandbox.network},
                          {"vsock_cid", sandbox.vsock.cid},
                          {"vsock_path", Blob{sandbox.vsock.path}},
                          {"vsock_uid", sandbox.vsock.uid},
                          {"vsock_gid", sandbox.vsock.gid},
                          {"max_tasks", sandbox.resources.tasks},
                          {"max_memory_bytes", sandbox.resources.memory_bytes},
                          {"max_millicpus", sandbox.resources.millicpus},
                          {"owner", sandbox.owner},
                          {"nested", uint64_t{sandbox.nested}},
                          {"home", Blob{sandbox.home}},
                          {"taps", Blob{EncodeTaps(sandbox.taps)}}});
}

Result<> Write(Database& database, const Capability& capability, uint64_t position) {
  return database.Insert("INSERT INTO capabilities",
                         {{"id", capability.id},
                          {"parent", capability.parent},
                          {"holder", capability.holder},
                          {"class", NameOf(capability.cls)},
                          {"scopes", Blob{Join(capability.scopes.allow)}},
                          {"exceptions", Blob{Join(capability.scopes.exclude)}},
                          {"expires", capability.expires},
                          {"delegable", uint64_t{capability.delegable}},
                          {"depth", capability.depth},
                          {"link", Blob{BytesOf(capability.link)}},
                          {"created_at", capability.created_at},
                          {"revoked_at", capability.revoked_at},
                          {"names_files", uint64_t{capability.names_files}},
                          {"from_base", uint64_t{capability.from_base}},
                          {"origin", capability.origin.text()},
                          {"imported", uint64_t{capability.imported}},
                          {"position", position}});
}

Result<> Write(Database& database, const Secret& secret) {
  const ProcessId process = secret.ends_with.value_or(ProcessId{});
  return database.Insert("REPLACE INTO secrets",
                         {{"name", secret.key()},
                          {"id", secret.id},
                          {"hosts", Blob{Join(secret.hosts)}},
                          {"variable", secret.variable},
                          {"prefix", secret.prefix},
                          {"length", secret.length},
                          {"sealed", Blob{secret.sealed}},
                          {"version", secret.version},
                          {"added_at", secret.added_at},
                          {"changed_at", secret.changed_at},
                          {"ends_with_pid", static_cast<uint64_t>(process.pid)},
                          {"ends_with_start", process.start_ticks}});
}

Result<> Write(Database& database, const AccessRequest& request) {
  return database.Insert("REPLACE INTO requests",
                         {{"id", request.id},
                          {"sandbox", request.sandbox},
                          {"class", NameOf(request.cls)},
                          {"scopes", Blob{Join(request.scopes)}},
                          {"reason", Blob{request.reason}},
                          {"asked_at", request.asked_at},
                          {"state", static_cast<uint64_t>(request.state)},
                          {"answer", Blob{request.answer}},
                          {"granted", fmt::to_string(fmt::join(request.granted, " "))}});
}

Result<> ReadRequest(Row& row, Snapshot& snapshot) {
  AccessRequest request{.id = row.Number("id"),
                        .sandbox = row.Number("sandbox"),
                        .reason = row.Bytes("reason"),
                        .asked_at = row.Bytes("asked_at"),
                        .state = static_cast<RequestState>(row.Number("state")),
                        .answer = row.Bytes("answer")};
  CF_ASSIGN(request.cls, ParseClass(row.Bytes("class")));
  CF_ASSIGN(request.scopes, Split(request.cls, row.Bytes("scopes"), Use::kAllow));
  if (!TakesScope(request.cls)) request.scopes = Everything(request.cls).allow;
  const std::string granted = row.Bytes("granted");
  for (const std::string_view id : SplitNames(granted))
    request.granted.push_back(ParseUnsigned(id).value_or(0));
  snapshot.requests.push_back(std::move(request));
  return {};
}

std::optional<ProcessId> EndsWith(Row& row) {
  const ProcessId process{static_cast<int>(row.Number("ends_with_pid")),
                          row.Number("ends_with_start")};
  return process.pid != 0 ? std::optional(process) : std::nullopt;
}

Result<> ReadSecret(Row& row, Snapshot& snapshot) {
  CF_ASSIGN(auto hosts, Split(Class::kNetConnect, row.Bytes("hosts"), Use::kAllow));
  const std::string key = row.Bytes("name");
  const size_t at = key.find('@');
  const uint64_t owner =
      at != std::string::npos ? ParseUnsigned(key.substr(at + 1)).value_or(0) : 0;
  snapshot.secrets.push_back({key.substr(0, at), row.Number("id"), std::move(hosts),
                              row.Bytes("variable"), row.Bytes("prefix"), row.Number("length"),
                              row.Bytes("sealed"), row.Number("version"), row.Number("added_at"),
                              row.Bytes("changed_at"), static_cast<uint32_t>(owner),
                              EndsWith(row)});
  return {};
}

SyscallSet SyscallsIn(std::string_view list) {
  SyscallSet syscalls;
  for (const std::string_view name : SplitNames(list)) syscalls.emplace(name);
  return syscalls;
}

// Only those that are in use are parsed, and the latest few.
Result<> ReadEpochs(Database& database, Snapshot& snapshot) {
  std::map<std::string, std::shared_ptr<const SyscallSet>> lists;
  const auto read = [&](Row& row) -> Result<> {
    const EpochNumber number = row.Number("number");
    if (row.Flag("was_bound")) snapshot.bound_epochs.push_back(number);
    if (row.Flag("needed")) {
      CF_ASSIGN(Epoch epoch, ReadEpoch(database, number));
      snapshot.epochs.push_back(std::make_shared<const Epoch>(std::move(epoch)));
      return {};
    }
    const auto [list, is_new] = lists.try_emplace(row.Bytes("syscalls"));
    if (is_new) list->second = std::make_shared<const SyscallSet>(SyscallsIn(list->first));
    snapshot.other_epochs.push_back({number, row.Bytes("published_at"), list->second});
    return {};
  };
  return database.Run(
      "SELECT number, was_bound, published_at, syscalls, number IN (SELECT epoch FROM sandboxes) "
      "OR number IN (SELECT number FROM epochs ORDER BY number DESC LIMIT ?) AS needed FROM epochs",
      {Epochs::kSpare}, read);
}

Result<> ReadSandbox(Row& row, Snapshot& snapshot) {
  const auto small = [&](const char* column) { return static_cast<uint32_t>(row.Number(column)); };
  Sandbox sandbox{.id = row.Number("id"),
                  .name = row.Bytes("name"),
                  .group = row.Bytes("group_name"),
                  .epoch = row.Number("epoch"),
                  .suspended = row.Flag("suspended"),
                  .destroyed_at = row.Number("destroyed_at"),
                  .scratch = row.Bytes("scratch"),
                  .parent = row.Number("parent"),
                  .suspended_by_name = row.Flag("suspended_by_name"),
                  .learning = row.Flag("learning"),
                  .network = row.Number("network"),
                  .vsock = {.cid = small("vsock_cid"),
                            .path = row.Bytes("vsock_path"),
                            .uid = small("vsock_uid"),
                            .gid = small("vsock_gid")},
                  .resources = {row.Number("max_tasks"), row.Number("max_memory_bytes"),
                                row.Number("max_millicpus")},
                  .owner = small("owner"),
                  .nested = row.Flag("nested"),
                  .home = row.Bytes("home")};
  sandbox.ends_with = EndsWith(row);
  CF_ASSIGN(sandbox.taps, DecodeTaps(row.Bytes("taps")));
  snapshot.sandboxes.push_back(std::move(sandbox));
  return {};
}

Result<> ReadCapability(Row& row, Snapshot& snapshot) {
  Capability capability{row.Number("id"), row.Number("parent"), row.Number("holder")};
  CF_ASSIGN(capability.cls, ParseClass(row.Bytes("class")));
  CF_ASSIGN(capability.scopes.allow, Split(capability.cls, row.Bytes("scopes"), Use::kAllow));
  CF_ASSIGN(capability.scopes.exclude,
            Split(capability.cls, row.Bytes("exceptions"), Use::kExclude));
  if (!TakesScope(capability.cls)) capability.scopes = Everything(capability.cls);
  capability.expires = row.Number("expires");
  capability.delegable = row.Flag("delegable");
  capability.depth = static_cast<uint32_t>(row.Number("depth"));
  row.Bytes("link").copy(capability.link.data(), capability.link.size());
  capability.created_at = row.Number("created_at");
  capability.revoked_at = row.Number("revoked_at");
  capability.names_files = row.Flag("names_files");
  capability.from_base = row.Flag("from_base");
  capability.origin = Interned(row.Bytes("origin"));
  capability.imported = row.Flag("imported");
  snapshot.capabilities.push_back(std::move(capability));
  return {};
}

}  // namespace

Result<> WriteEpoch(Database& database, const Epoch& epoch) {
  CF_TRY(database.Insert("INSERT INTO epochs",
                         {{"number", epoch.number},
                          {"text", epoch.text},
                          {"published_at", epoch.published_at},
                          {"syscalls", fmt::to_string(fmt::join(epoch.policy.syscalls, " "))},
                          {"wide_deny", uint64_t{epoch.deny_reach == DenyReach::kWide}}}));
  for (const auto& [written, resolved] : epoch.resolved_paths) {
    CF_TRY(database.Insert(
        "INSERT INTO resolved_paths",
        {{"epoch", epoch.number}, {"written", Blob{written}}, {"resolved", Blob{resolved}}}));
  }
  return {};
}

Result<Epoch> ReadEpochRows(Database& database, EpochNumber number) {
  Epoch epoch;
  CF_TRY(database.Read("SELECT * FROM epochs WHERE number = ?", {number}, [&](Row& row) {
    epoch = {.number = number,
             .text = row.Bytes("text"),
             .policy = {.syscalls = SyscallsIn(row.Bytes("syscalls"))},
             .published_at = row.Bytes("published_at"),
             .deny_reach = row.Flag("wide_deny") ? DenyReach::kWide : DenyReach::kOwnTable};
  }));
  if (epoch.number == 0) return database.Damaged(fmt::format("it lacks epoch {}", number));
  CF_TRY(database.Read("SELECT * FROM resolved_paths WHERE epoch = ?", {number}, [&](Row& row) {
    epoch.resolved_paths[row.Bytes("written")] = row.Bytes("resolved");
  }));
  return epoch;
}

// An epoch is immutable, so its symlinks and its system calls are read as they were resolved.
Result<Epoch> ReadEpoch(Database& database, EpochNumber number) {
  CF_ASSIGN(Epoch epoch, ReadEpochRows(database, number));
  const auto resolve = [&](const std::string& path) -> Result<std::string> {
    const auto found = epoch.resolved_paths.find(path);
    return found == epoch.resolved_paths.end() ? path : found->second;
  };
  CF_ASSIGN(Policy policy, ParsePublishedPolicy(epoch.text, number, epoch.deny_reach, resolve));
  policy.syscalls = std::move(epoch.policy.syscalls);
  epoch.policy = std::move(policy);
  return epoch;
}

Result<> WriteIdempotencyRecord(Database& database, const IdempotencyRecord& record,
                                bool outlives_reboot) {
  return database.Insert("REPLACE INTO receipts", {{"key", Blob{record.key}},
                                                   {"request", Blob{BytesOf(record.request)}},
                                                   {"reply", record.reply},
                                                   {"expires", record.expires},
                                                   {"outlives_reboot", uint64_t{outlives_reboot}}});
}

Result<> WriteRows(Database& database, const Change& change, const Positions& positions) {
  if (change.published) CF_TRY(WriteEpoch(database, *change.published));
  if (change.first_binding) {
    CF_TRY(
        database.Run("UPDATE epochs SET was_bound = 1 WHERE number = ?", {*change.first_binding}));
  }
  for (const Sandbox& sandbox : change.sandboxes) CF_TRY(Write(database, sandbox));
  for (const Capability& capability : change.minted) {
    CF_TRY(Write(database, capability, positions.at(capability.id)));
  }
  for (const CapabilityId id : change.revoked) {
    const auto position = positions.find(id);
    if (position == positions.end()) continue;  // It was forgotten while this waited for the disk.
    CF_TRY(database.Run("UPDATE capabilities SET revoked_at = ? WHERE position = ?",
                        {change.fence, position->second}));
  }
  if (const auto& key = change.added_key) {
    CF_TRY(database.Insert("INSERT INTO keys", {{"id", key->id}, {"secret", Blob{key->secret}}}));
  }
  if (const auto& id = change.retired_key)
    CF_TRY(database.Run("DELETE FROM keys WHERE id = ?", {*id}));
  if (change.secret) CF_TRY(Write(database, *change.secret));
  if (const auto& name = change.removed_secret)
    CF_TRY(database.Run("DELETE FROM secrets WHERE name = ?", {*name}));
  if (change.request) CF_TRY(Write(database, *change.request));
  for (const AccessRequest& request : change.covered_requests) CF_TRY(Write(database, request));
  if (const auto& id = change.forgotten_request)
    CF_TRY(database.Run("DELETE FROM requests WHERE id = ?", {*id}));
  if (change.idempotency)
    CF_TRY(WriteIdempotencyRecord(database, *change.idempotency, OutlivesReboot(change)));
  return database.Run(
      "UPDATE meta SET event_fence = ?1, event_name = ?2, event_facts = ?3 WHERE event_fence <= ?1",
      {change.fence, change.event(), Blob{EncodeFacts(change.facts)}});
}

Result<> RenumberRows(Database& database, Fence from, Fence to) {
  for (const char* sql : {"UPDATE capabilities SET created_at = ?2 WHERE created_at = ?1",
                          "UPDATE capabilities SET revoked_at = ?2 WHERE revoked_at = ?1",
                          "UPDATE sandboxes SET destroyed_at = ?2 WHERE destroyed_at = ?1",
                          "UPDATE meta SET event_fence = ?2 WHERE event_fence = ?1"}) {
    CF_TRY(database.Run(sql, {from, to}));
  }
  return {};
}

bool OutlivesReboot(const Change& change) {
  return change.published || change.added_key || change.retired_key || change.secret ||
         change.removed_secret;
}

Result<> ReadRows(Database& database, Snapshot& snapshot) {
  CF_TRY(database.Run(
      "SELECT 1 FROM capabilities WHERE holder NOT IN (SELECT id FROM sandboxes) UNION ALL "
      "SELECT 1 FROM sandboxes WHERE epoch NOT IN (SELECT number FROM epochs) LIMIT 1",
      {}, [&](Row&) -> Result<> { return database.Damaged("a row refers to a missing one"); }));
  CF_TRY(ReadEpochs(database, snapshot));
  CF_TRY(database.Run("SELECT * FROM secrets", {},
                      [&](Row& row) { return ReadSecret(row, snapshot); }));
  CF_TRY(database.Run("SELECT * FROM requests", {},
                      [&](Row& row) { return ReadRequest(row, snapshot); }));
  CF_TRY(database.Run("SELECT * FROM sandboxes", {},
                      [&](Row& row) { return ReadSandbox(row, snapshot); }));
  return database.Run("SELECT * FROM capabilities ORDER BY revoked_at < 0, revoked_at", {},
                      [&](Row& row) { return ReadCapability(row, snapshot); });
}

}  // namespace capfence
