// The part of Session that writes the ledger to etcd, in parts that fit a request, and reads it
// back.
#include <spdlog/spdlog.h>

#include "fleet/session.h"

namespace capfence::fleet {
namespace {

constexpr size_t kPartBytes = size_t{512} << 10;

}  // namespace

// One that has parts in etcd goes on, or uploads that always fail late would fill it.
void Session::StartUpload(Revision since, std::optional<Revision> wrong_head) {
  if (upload_ && !wrong_head && (IsRepairing() || upload_->written != 0 || upload_->failures == 0))
    return;
  upload_ = {replica_.head(),
             replica_.SignSnapshot(),
             fmt::format("{}{:016x}/", keys_.Parts(), RandomNumber()),
             0,
             since,
             wrong_head};
}

// The last part goes in with the switch to it. A host that is a little behind still finds its
// records, since the log is cut at the snapshot before.
Transaction Session::NextPart(const Upload& upload) const {
  const auto part_at = [&](size_t offset) {
    return fmt::format("{}{:012}", upload.prefix, offset);
  };
  Transaction write;
  write.then.Put(part_at(upload.written),
                 std::string_view(upload.text).substr(upload.written, kPartBytes));
  if (upload.written != 0) write.IfExists(part_at(0));  // Another host's switch deletes it.
  // Every part has the switch's condition. Otherwise the first could land after the switch that
  // overtook this upload, and nothing would delete it before the next.
  if (upload.wrong_head) {
    write.IfChangedAt(keys_.Head(), *upload.wrong_head);
  } else {
    write.IfChangedBy(keys_.Snapshot(), upload.since);
  }
  if (upload.written + kPartBytes < upload.text.size()) return write;
  write.then.Put(keys_.Snapshot(), upload.prefix);
  write.then.Delete(keys_.Parts(), upload.prefix);
  write.then.Delete(EndOf(upload.prefix), EndOf(keys_.Parts()));
  if (upload.wrong_head) {
    write.then.Put(keys_.Head(), replica_.signer().Sign("head", Encode(upload.mark)));
    write.then.Delete(keys_.Log(), EndOf(keys_.Log()));
  } else {
    const Position kept = std::min(upload.mark.position, options_.records_per_snapshot);
    write.then.Delete(keys_.Log(), keys_.Log(upload.mark.position - kept + 1));
  }
  return write;
}

void Session::ContinueUpload() {
  if (!upload_ || upload_->wrong_head || BootNow() < upload_->due) return;
  upload_->due = kNever;
  etcd_.RunInParallel(NextPart(*upload_).Text(),
                      [this, prefix = upload_->prefix](const Result<Outcome>& outcome) {
                        if (upload_ && upload_->prefix == prefix) OnPart(outcome);
                        hooks_.wake();
                      });
}

void Session::OnPart(const Result<Outcome>& outcome) {
  if (!upload_) return;
  Upload& upload = *upload_;
  if (!outcome) {
    if (++upload.failures == 1)
      spdlog::warn("cannot upload a snapshot, so the log grows: {}", outcome.error().detail);
    upload.due = BootNow() + std::min(upload.failures * beat() / 8, lease());
    return;
  }
  upload.due = 0;
  upload.written += kPartBytes;
  if (outcome->succeeded && upload.written < upload.text.size()) return;
  if (upload.failures != 0) spdlog::info("the snapshot's upload is over");
  upload_.reset();
}

// Nothing can be appended before this is done, so it takes its turn like a record.
void Session::ContinueRepair() {
  if (!upload_) return;
  Run(NextPart(*upload_), [this](const Outcome& outcome) {
    OnPart(outcome);
    if (upload_) return;
    next_sync_ = 0;
    if (!outcome.succeeded) return;
    spdlog::warn("{}", std::exchange(log_trouble_, ""));
    Note("log_repaired");
  });
}

void Session::Reload() {
  must_reload_ = false;
  Transaction read;
  const size_t head = read.then.Get(keys_.Head());
  const size_t snapshot = read.then.Get(keys_.Snapshot());
  const size_t parts = read.then.Get(keys_.Parts(), EndOf(keys_.Parts()));
  const size_t log = read.then.Get(keys_.Log(), EndOf(keys_.Log()));
  const auto load = [=, this](const Outcome& outcome) {
    const auto target =
        Decode<Mark>(replica_.signer().Verify("head", outcome.One(head).value).value_or(""));
    if (!target || target->position < replica_.head().position || *target == replica_.head()) {
      next_sync_ = 0;
      return;
    }
    std::string text;
    for (const Entry& part : outcome.All(parts)) {
      if (part.key.starts_with(outcome.One(snapshot).value)) text += part.value;
    }
    std::vector<std::string> records;
    for (const Entry& record : outcome.All(log)) records.push_back(record.value);
    const Result<> loaded = replica_.Reload(text, records, *target);
    needs_snapshot_ = !loaded;
    log_trouble_ = loaded ? "" : loaded.error().detail;
    if (!loaded) {
      started_ = true;
      return;
    }
    if (replica_.lost_history()) {
      spdlog::error(
          "the fleet's log has lost records that this host wrote, so every delegation between "
          "hosts ends");
      Note("history_lost");
    }
    upload_.reset();
    peers_.ForgetPositions();
    CatchUp();
    if (const Member* own = replica_.own_entry()) Finish(own->wrote_nonce, {});
    Scan();
  };
  constexpr int kTimeouts = 12;  // It can be large, and there is no lease to be had without it.
  Run(read, load, kTimeouts);
}

}  // namespace capfence::fleet
