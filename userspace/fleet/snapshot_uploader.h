// Writes the ledger to etcd as a snapshot, in parts that each fit a request. A repair is an upload
// that also replaces the head and the log, after etcd has lost records.
#pragma once

#include "fleet/context.h"

namespace capfence::fleet {

class SnapshotUploader {
 public:
  explicit SnapshotUploader(Context& context) : context_(context) {}

  // The ledger is as etcd had it at revision `now`.
  void Start(Revision now);
  // For a host whose status, written at revision `asked`, says that it needs a snapshot.
  void StartOnRequest(Revision asked, Revision now);
  void StartRepair(Revision wrong_head) { Begin(0, wrong_head); }
  void Cancel() { upload_.reset(); }
  bool is_repairing() const { return upload_ && upload_->wrong_head; }

  // Sends the next part if it is due, in parallel with the session's transactions.
  void Continue();
  // The parts of a repair are not sent by Continue. The caller runs them, with these two.
  Transaction NextPart() const;
  bool OnPart(const Result<Outcome>& outcome);  // Returns whether the upload is over.

 private:
  struct Upload {
    Mark mark;
    std::string text;
    std::string prefix;
    Revision since = 0;                  // When the ledger was at `mark`.
    std::optional<Revision> wrong_head;  // For a repair: the revision of the head that it replaces.
    size_t written = 0;
    size_t failures = 0;
    BootTime due = 0;  // Of the next part. kNever while one is being sent.
  };

  void Begin(Revision since, std::optional<Revision> wrong_head);

  Context& context_;
  std::optional<Upload> upload_;
  Revision requests_served_at_ = 0;
};

}  // namespace capfence::fleet
