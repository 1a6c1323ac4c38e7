#include <sys/stat.h>
#include <sys/uio.h>
#include <syslog.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include <cctype>

#include "audit/forwarder.h"
#include "audit/record.h"
#include "audit/wording.h"

namespace capfence::audit {
namespace {

constexpr const char* kSocket = "/run/systemd/journal/socket";

// journald drops an entry with more than 1,024 fields, and a record has up to three long lists.
constexpr size_t kMostItems = 256;

int PriorityOf(Outcome outcome) {
  if (outcome == Outcome::kRecordsLost) return LOG_WARNING;
  return outcome == Outcome::kRefused ? LOG_NOTICE : LOG_INFO;
}

Result<ino_t> IdentifySocket() {
  struct stat status{};
  if (stat(kSocket, &status) != 0) return FailErrno("reach journald at {}", kSocket);
  return status.st_ino;
}

}  // namespace

std::vector<std::string> JournalFields(const boost::json::object& record) {
  std::vector<std::string> fields = {"MESSAGE=" + Summary(record), "SYSLOG_IDENTIFIER=capfence",
                                     fmt::format("PRIORITY={}", PriorityOf(OutcomeOf(record)))};
  for (const auto& field : record) {
    std::string name = field.key();
    std::vector<std::string> items = ItemsOf(field.value());
    if (items.size() > kMostItems) {
      items.resize(kMostItems);
      fields.push_back("CAPFENCE_TRUNCATED=" + name);
    }
    for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    for (const std::string& item : items) {
      fields.push_back(fmt::format("CAPFENCE_{}={}", name, item));
    }
  }
  return fields;
}

// libsystemd reports success if the socket is missing, so it must be there before and after.
Result<> SendToJournald(const boost::json::object& record) {
  std::vector<std::string> fields = JournalFields(record);
  std::vector<iovec> parts;
  parts.reserve(fields.size());
  for (std::string& field : fields) parts.push_back({field.data(), field.size()});
  CF_ASSIGN(const ino_t before, IdentifySocket());
  if (const int sent = sd_journal_sendv(parts.data(), static_cast<int>(parts.size())); sent < 0) {
    return MakeSystemFailure(-sent, "send to journald");
  }
  CF_ASSIGN(const ino_t after, IdentifySocket());
  if (after != before) return Fail(Code::kSystem, "journald is restarting");
  return {};
}

}  // namespace capfence::audit
