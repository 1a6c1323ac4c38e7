#include "audit/reader.h"

#include <algorithm>
#include <boost/json/parse.hpp>

#include "audit/files.h"
#include "audit/record.h"
#include "base/paths.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;

constexpr size_t kPageBytes = size_t{256} << 10;

// A commit over several sandboxes lists them in the plural field. A filter on a sandbox also
// matches its children, whose names start with its own and a slash. No group's name has a slash.
bool Names(const json::object& record, const char* field, std::string_view wanted) {
  const auto is_wanted = [&](const json::value& name) {
    return name.is_string() && wanted != "/" && IsWithin(name.get_string(), wanted);
  };
  const json::value* value = record.if_contains(field);
  if (value == nullptr) return false;
  return value->is_array() ? std::ranges::any_of(value->get_array(), is_wanted) : is_wanted(*value);
}

bool Matches(const json::object& record, const AuditQuery& query) {
  const auto any_of = [&](std::initializer_list<const char*> fields, const auto& wanted) {
    return !wanted || std::ranges::any_of(
                          fields, [&](const char* field) { return Names(record, field, *wanted); });
  };
  if (query.owner != 0 && NumberIn(record, "owner") != query.owner) return false;
  return any_of({"group", "groups"}, query.group) &&
         any_of({"sandbox", "sandboxes", "from", "caller"}, query.sandbox);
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
