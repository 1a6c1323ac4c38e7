#include "fleet/snapshot_uploader.h"

#include <spdlog/spdlog.h>

namespace capfence::fleet {
namespace {

constexpr size_t kPartBytes = size_t{512} << 10;

}  // namespace

// A new upload replaces only one that keeps failing and has written nothing. Otherwise uploads that
// always fail late would fill etcd with parts.
void SnapshotUploader::Start(Revision now) {
  if (upload_ && (is_repairing() || upload_->written != 0 || upload_->failures == 0)) return;
  Begin(now, std::nullopt);
}

void SnapshotUploader::StartOnRequest(Revision asked, Revision now) {
  if (upload_ || asked <= requests_served_at_) return;
  requests_served_at_ = now;
  Begin(now, std::nullopt);
}

void SnapshotUploader::Begin(Revision since, std::optional<Revision> wrong_head) {
  upload_ = {context_.replica.head(), context_.replica.SignSnapshot(),
             fmt::format("{}{:016x}/", context_.keys.Parts(), RandomNumber()), since, wrong_head};
}

Transaction SnapshotUploader::NextPart() const {
  const Keys& keys = context_.keys;
  const Upload& upload = upload_.value();
  const auto part_at = [&](size_t offset) {
    return fmt::format("{}{:012}", upload.prefix, offset);
  };
  Transaction write;
  write.then.Put(part_at(upload.written),
                 std::string_view(upload.text).substr(upload.written, kPartBytes));
  if (upload.written != 0) write.IfExists(part_at(0));  // Another host's snapshot deletes it.
  // Every part has this condition, and not only the last. Otherwise the first part could arrive
  // after another upload had finished, and nothing would delete it before the next snapshot.
  if (upload.wrong_head) {
    write.IfChangedAt(keys.Head(), *upload.wrong_head);
  } else {
    write.IfChangedBy(keys.Snapshot(), upload.since);
  }
  if (upload.written + kPartBytes < upload.text.size()) return write;

  // The last part also makes this the current snapshot, and deletes all others.
  write.then.Put(keys.Snapshot(), upload.prefix);
  write.then.Delete(keys.Parts(), upload.prefix);
  write.then.Delete(EndOf(upload.prefix), EndOf(keys.Parts()));
  if (upload.wrong_head) {
    write.then.Put(keys.Head(), context_.Sign("head", upload.mark));
    write.then.Delete(keys.Log(), EndOf(keys.Log()));
  } else {  // The records since the snapshot before stay, for hosts that are a little behind.
    const Position kept = std::min(upload.mark.position, context_.options.records_per_snapshot);
    write.then.Delete(keys.Log(), keys.Log(upload.mark.position - kept + 1));
  }
  return write;
}

void SnapshotUploader::Continue() {
  if (!upload_ || is_repairing() || BootNow() < upload_->due) return;
  upload_->due = kNever;
  context_.etcd.RunInParallel(NextPart().Text(),
                              [this, prefix = upload_->prefix](const Result<Outcome>& outcome) {
                                if (upload_ && upload_->prefix == prefix) OnPart(outcome);
                                context_.wake();
                              });
}

bool SnapshotUploader::OnPart(const Result<Outcome>& outcome) {
  if (!upload_) return true;
  Upload& upload = *upload_;
  if (!outcome) {
    if (++upload.failures == 1)
      spdlog::warn("cannot upload a snapshot, so the log grows: {}", outcome.error().detail);
    upload.due =
        BootNow() + std::min(upload.failures * context_.sync_interval() / 8, context_.lease());
    return false;
  }
  upload.due = 0;
  upload.written += kPartBytes;
  if (outcome->succeeded && upload.written < upload.text.size()) return false;
  if (upload.failures != 0) spdlog::info("the snapshot's upload is over");
  upload_.reset();
  return true;
}

}  // namespace capfence::fleet
