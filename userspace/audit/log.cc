#include "audit/log.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/checkpoint.h"
#include "base/text.h"

namespace capfence {
namespace {

namespace json = boost::json;

constexpr uint64_t kFormatVersion = 1;
constexpr size_t kBlockBytes = 4096;
constexpr size_t kPageBytes = size_t{256} << 10;

// Every line starts with its number, so finding one needs no parser. Without the comma, the line
// was torn and the number may lack digits.
std::optional<uint64_t> SeqOf(std::string_view line) {
  constexpr std::string_view kStart = "{\"seq\":";
  if (!line.starts_with(kStart)) return std::nullopt;
  line.remove_prefix(kStart.size());
  const size_t comma = line.find(',');
  if (comma == std::string_view::npos) return std::nullopt;
  return ParseUnsigned(line.substr(0, comma));
}

// No text of a sandbox's comes before this field.
Fence FenceOf(std::string_view line) {
  constexpr std::string_view kField = "\"fence\":";
  const size_t start = line.find(kField);
  if (start == std::string_view::npos) return 0;
  line.remove_prefix(start + kField.size());
  return ParseUnsigned(line.substr(0, line.find_first_of(",}"))).value_or(0);
}

std::string_view TakeLine(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  return line;
}

// A commit over several sandboxes lists them in the plural field.
bool Names(const json::object& record, const char* one, const char* several,
           const std::optional<std::string>& wanted) {
  if (!wanted) return true;
  const json::value name(*wanted);
  if (const json::value* field = record.if_contains(one); field != nullptr && *field == name) {
    return true;
  }
  const json::value* list = record.if_contains(several);
  return list != nullptr && list->is_array() && std::ranges::count(list->get_array(), name) > 0;
}

bool Matches(const json::object& record, const AuditQuery& query) {
  const bool gave = query.sandbox && Names(record, "from", "from", query.sandbox);
  return (gave || Names(record, "sandbox", "sandboxes", query.sandbox)) &&
         Names(record, "group", "groups", query.group);
}

}  // namespace

void AddFacts(json::object& object, const std::vector<Fact>& facts) {
  for (const Fact& fact : facts) {
    if (const auto* list = std::get_if<std::vector<std::string>>(&fact.value)) {
      object[fact.name] = json::array(list->begin(), list->end());
    } else if (const auto* text = std::get_if<std::string>(&fact.value)) {
      object[fact.name] = *text;
    } else {
      object[fact.name] = std::get<uint64_t>(fact.value);
    }
  }
}

Result<AuditLog> AuditLog::Open(const std::string& path, const AuditOptions&) {
  AuditLog log;
  log.path_ = path;
  log.file_.Reset(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0640));
  if (!log.file_) return FailErrno("open {}", path);
  CF_TRY(log.FindEnd());
  return log;
}

// A crash can leave half a line. It is cut off, and the daemon writes that record again.
Result<> AuditLog::FindEnd() {
  uint64_t size = Size();
  for (size_t end = std::string::npos; size > 0 && end == std::string::npos;) {
    const uint64_t start = size - std::min<uint64_t>(size, kBlockBytes);
    CF_ASSIGN(const std::string block, ReadAt(start, size - start));
    end = block.rfind('\n');
    size = start + (end + 1);
  }
  // A file that is append-only keeps its half line, which readers skip.
  if (size < Size() && ftruncate(file_.get(), static_cast<off_t>(size)) != 0) unwritten_ += '\n';
  for (uint64_t span = kBlockBytes; last_seq_ == 0; span *= 2) {
    CF_ASSIGN(const std::string tail, ReadLines(size - std::min(span, size), span));
    for (std::string_view lines = tail; !lines.empty();) {
      const std::string_view line = TakeLine(lines);
      if (SeqOf(line).value_or(0) <= last_seq_) continue;
      last_seq_ = *SeqOf(line);
      last_fence_ = std::max(last_fence_, FenceOf(line));
    }
    if (span >= size) break;
  }
  return {};
}

void AuditLog::Add(const Event& event) {
  json::object record = {{"seq", ++last_seq_},
                         {"version", kFormatVersion},
                         {"time", FormatTime(event.time)},
                         {"event", event.name},
                         {"fence", event.fence}};
  last_fence_ = std::max(last_fence_, event.fence);
  AddFacts(record, event.facts);
  unwritten_ += RedactTokens(json::serialize(record));
  unwritten_ += '\n';
}

bool AuditLog::Flush() {
  while (!unwritten_.empty()) {
    Checkpoint("log");
    const ssize_t written = write(file_.get(), unwritten_.data(), unwritten_.size());
    if (written < 0) {
      const std::string failure = FailErrno("write {}", path_).value().detail;
      if (!std::exchange(stuck_, true)) spdlog::error("{}; records wait until it can", failure);
      return false;
    }
    unwritten_.erase(0, static_cast<size_t>(written));
  }
  if (std::exchange(stuck_, false)) spdlog::info("{} can be written again", path_);
  return true;
}

uint64_t AuditLog::Size() const {
  struct stat status{};
  fstat(file_.get(), &status);
  return static_cast<uint64_t>(status.st_size);
}

Result<std::string> AuditLog::ReadAt(uint64_t offset, size_t length) const {
  std::string bytes(length, '\0');
  const ssize_t got = pread(file_.get(), bytes.data(), length, static_cast<off_t>(offset));
  if (got < 0) return FailErrno("read {}", path_);
  bytes.resize(static_cast<size_t>(got));
  return bytes;
}

Result<std::string> AuditLog::ReadLines(uint64_t offset, size_t length) const {
  // With the byte before, which tells whether `offset` starts a line.
  const uint64_t start = offset == 0 ? 0 : offset - 1;
  CF_ASSIGN(std::string bytes, ReadAt(start, length + (offset - start)));
  const size_t first = offset == 0 ? 0 : bytes.find('\n') + 1;
  if (offset != 0 && first == 0) return "";
  while (!bytes.empty() && bytes.back() != '\n') {
    CF_ASSIGN(const std::string block, ReadAt(start + bytes.size(), kBlockBytes));
    if (block.empty()) bytes.resize(bytes.rfind('\n') + 1);
    bytes += block.substr(0, std::min(block.find('\n'), block.size()) + 1);
  }
  return bytes.substr(first);
}

// An offset shortly before the first record that is later than `seq`.
Result<uint64_t> AuditLog::OffsetAfter(uint64_t seq) const {
  uint64_t low = 0;
  for (uint64_t high = Size(); high - low > kBlockBytes;) {
    const uint64_t middle = low + (high - low) / 2;
    std::optional<uint64_t> found;
    for (uint64_t at = middle; !found && at < high; at += kBlockBytes) {
      CF_ASSIGN(const std::string block, ReadLines(at, kBlockBytes));
      for (std::string_view lines = block; !found && !lines.empty();)
        found = SeqOf(TakeLine(lines));
    }
    (found && *found <= seq ? low : high) = middle;
  }
  return low;
}

Result<AuditPage> AuditLog::Read(const AuditQuery& query) const {
  AuditPage page{.next = query.after};
  if (query.after >= last_seq_) return page;
  CF_ASSIGN(uint64_t offset, OffsetAfter(query.after));
  const uint64_t size = Size();
  // Goes on past lines that are longer than a page, until it has made progress.
  for (; offset < size && page.next == query.after; offset += kPageBytes) {
    CF_ASSIGN(const std::string block, ReadLines(offset, kPageBytes));
    for (std::string_view lines = block; !lines.empty();) {
      const std::string_view line = TakeLine(lines);
      const uint64_t seq = SeqOf(line).value_or(0);
      if (seq <= query.after) continue;
      page.next = seq;
      json::error_code error;
      json::value record = json::parse(line, error);
      if (!error && Matches(record.as_object(), query)) page.records.push_back(std::move(record));
    }
  }
  page.more = offset < size;
  return page;
}

}  // namespace capfence
