// fleet.db: this host's copy of the log, signed as etcd holds it.
#pragma once

#include <string>
#include <vector>

#include "fleet/ledger.h"
#include "store/database.h"

namespace capfence::fleet {

// An offer that was sent for a position which the log has not reached. It may yet be appended
// there.
struct PendingOffer {
  Position position = 0;
  Ids ids;  // Its own, and its ancestors'.
};

class Journal {
 public:
  struct Contents {
    std::string snapshot;
    std::vector<std::string> records;
    uint64_t renewal = 0;  // The revision of this host's latest status.
    PendingOffer pending_offer;
  };

  static Result<Journal> Open(const std::string& path);

  Result<Contents> Load();
  Result<> Add(std::string_view record);
  Result<> Replace(std::string_view snapshot);  // Takes the place of every record.
  Result<> SetRenewal(uint64_t revision);
  Result<> SetPendingOffer(const PendingOffer& offer);

 private:
  explicit Journal(Database database) : database_(std::move(database)) {}

  Database database_;
};

}  // namespace capfence::fleet
