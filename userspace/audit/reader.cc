#include "audit/reader.h"

#include <algorithm>
#include <boost/json/parse.hpp>

#include "audit/files.h"
#include "audit/record.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;

constexpr size_t kPageBytes = size_t{256} << 10;

// A commit over several sandboxes lists them in the plural field.
bool Names(const json::object& record, const char* one, const char* several,
           const std::string& wanted) {
  if (record.contains(one) && TextIn(record, one) == wanted) return true;
  const json::value* list = record.if_contains(several);
  return list != nullptr && list->is_array() &&
         std::ranges::count(list->get_array(), json::value(wanted)) > 0;
}

bool Matches(const json::object& record, const AuditQuery& query) {
  if (query.group && !Names(record, "group", "groups", *query.group)) return false;
  return !query.sandbox || Names(record, "sandbox", "sandboxes", *query.sandbox) ||
         Names(record, "from", "from", *query.sandbox) ||
         Names(record, "caller", "caller", *query.sandbox);
}

// The notice has the number of the last record that it stands for, so a reader can resume after it.
void SkipTo(uint64_t seq, AuditPage& page) {
  if (page.next == seq) return;
  json::object notice = NewRecord(seq, BootNow(), "retention_gap", 0);
  notice["first_seq"] = page.next + 1;
  notice["count"] = seq - page.next;
  page.records.push_back(std::move(notice));
  page.next = seq;
}

// Goes on past damage and lines that are longer than a page, until it has made progress.
Result<> ReadFrom(const LogFile& file, const AuditQuery& query, uint64_t last, AuditPage& page) {
  CF_ASSIGN(uint64_t offset, file.OffsetAfter(query.after));
  for (; offset < file.Size() && page.next == query.after; offset += kPageBytes) {
    CF_ASSIGN(const std::string block, file.ReadLines(offset, kPageBytes));
    for (std::string_view lines = block; !lines.empty();) {
      const std::string_view line = TakeLine(lines);
      const uint64_t seq = SeqOf(line).value_or(0);
      if (seq <= page.next || seq > last) continue;
      json::error_code error;
      json::value record = json::parse(line, error);
      if (!record.is_object()) continue;
      SkipTo(seq - 1, page);
      page.next = seq;
      if (Matches(record.get_object(), query)) page.records.push_back(std::move(record));
    }
  }
  return {};
}

}  // namespace

Result<AuditPage> ReadPage(const std::string& log, const AuditQuery& query, uint64_t last) {
  AuditPage page{.next = query.after};
  if (query.after >= last) return page;
  for (std::optional<uint64_t> passed = query.after; passed && page.next == query.after;) {
    CF_ASSIGN(const LogFile file, LogFile::OpenAfter(log, *passed));
    CF_TRY(ReadFrom(file, query, last, page));
    passed = file.last_seq();
  }
  if (page.next == query.after) SkipTo(last, page);
  page.more = page.next < last;
  return page;
}

}  // namespace capfence::audit
