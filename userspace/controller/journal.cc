#include "controller/journal.h"

#include <cstring>

#include "base/encoding.h"
#include "base/text.h"
#include "kernel/maps.h"
#include "store/facts.h"

namespace capfence {
namespace {

// An entry is its size in this many bytes, and then facts: the first few for itself, and the rest
// for its record.
using EntrySize = uint32_t;
constexpr size_t kOwnFacts = 8;
constexpr size_t kSmallestEntry = 64;  // Less than the names of those take.
static_assert(CF_PENDING_BYTES / kSmallestEntry <= Store::kMostUnrecorded);

std::string EncodeEntry(const Journal::Entry& entry) {
  const IdempotencyRecord record = entry.idempotency.value_or(IdempotencyRecord());
  std::vector<std::string> targets;
  targets.reserve(entry.restriction.targets.size());
  for (const uint64_t target : entry.restriction.targets) targets.push_back(std::to_string(target));
  return EncodeFacts({{"kind", static_cast<uint64_t>(entry.restriction.kind)},
                      {"targets", std::move(targets)},
                      {"fence", entry.fence},
                      {"event", std::string(TraitsOf(ChangeKindOf(entry.restriction.kind)).event)},
                      {"receipt_key", EncodeBase64Url(record.key)},
                      {"request", EncodeBase64Url(BytesOf(record.request))},
                      {"reply", record.reply},
                      {"receipt_expires", record.expires}}) +
         EncodeFacts(entry.facts);
}

Journal::Entry DecodeEntry(std::string_view blob) {
  const std::vector<Fact> facts = DecodeFacts(blob);
  const auto number = std::bind_front(ValueOf<uint64_t>, std::cref(facts));
  const auto text = std::bind_front(ValueOf<std::string>, std::cref(facts));
  // Who asked for it is in its facts. It is the daemon that finishes it.
  Journal::Entry entry{{static_cast<Restriction::Kind>(number("kind")), Principal::Daemon()},
                       number("fence"),
                       {facts.begin() + kOwnFacts, facts.end()}};
  for (const std::string& target : ValueOf<std::vector<std::string>>(facts, "targets")) {
    entry.restriction.targets.push_back(ParseUnsigned(target).value_or(0));
  }
  IdempotencyRecord record{.key = DecodeBase64Url(text("receipt_key")).value_or(""),
                           .reply = text("reply"),
                           .expires = number("receipt_expires")};
  DecodeBase64Url(text("request")).value_or("").copy(record.request.data(), record.request.size());
  if (!record.key.empty()) entry.idempotency = std::move(record);
  return entry;
}

}  // namespace

Journal::Journal(cf_pending& ring) : ring_(&ring) {
  for (uint64_t at = ring.head; at < ring.tail;) {
    EntrySize size = 0;
    Read(at, sizeof(size)).copy(reinterpret_cast<char*>(&size), sizeof(size));
    waiting_.push_back(DecodeEntry(Read(at + sizeof(size), size)));
    waiting_.back().end = at += sizeof(size) + size;
  }
}

std::string Journal::Read(uint64_t start, size_t size) const {
  const std::string_view bytes(ring_->bytes, sizeof(ring_->bytes));
  const std::string first(bytes.substr(start % bytes.size(), size));
  return first + std::string(bytes.substr(0, size - first.size()));
}

bool Journal::Append(Entry entry) {
  std::string bytes = EncodeEntry(entry);
  const auto size = static_cast<EntrySize>(bytes.size());
  bytes.insert(0, reinterpret_cast<const char*>(&size), sizeof(size));
  entry.end = ring_->tail + bytes.size();
  if (entry.end - AtomicLoad(ring_->head) > CF_PENDING_BYTES) return false;
  const size_t start = ring_->tail % CF_PENDING_BYTES;
  const size_t first = bytes.copy(ring_->bytes + start, CF_PENDING_BYTES - start);
  bytes.copy(ring_->bytes, std::string::npos, first);
  std::atomic_ref(ring_->tail).store(entry.end);
  waiting_.push_back(std::move(entry));
  return true;
}

void Journal::Release(uint64_t end) { std::atomic_ref(ring_->head).store(end); }

Result<> RenumberIfOvertaken(Store& store, cf_pending& ring) {
  const Journal journal(ring);
  Fence fence =
      store.planned_fence() == Store::kUnnumbered ? store.fence() + 1 : store.planned_fence();
  for (const Journal::Entry& entry : journal.waiting()) fence += entry.fence == fence ? 1 : 0;
  return fence != store.planned_fence() ? store.Renumber(fence) : Result<>();
}

}  // namespace capfence
