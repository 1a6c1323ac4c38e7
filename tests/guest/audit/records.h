// What the cases about the audit log have in common.
#pragma once

#include <fcntl.h>

#include <numeric>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {

using Numbers = std::vector<uint64_t>;

inline Numbers Range(uint64_t first, uint64_t last) {
  Numbers numbers(last + 1 - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

inline std::vector<Json> ParseLines(std::string_view text) {
  std::vector<Json> records;
  for (const std::string& line : Lines(text)) records.push_back(Json::Parse(line));
  return records;
}

inline Numbers SeqsOf(std::string_view json_lines) {
  Numbers numbers;
  for (const Json& record : ParseLines(json_lines)) numbers.push_back(record.Number("seq"));
  return numbers;
}

// The number of the last record, once the denials so far are in the log.
inline uint64_t LastSeq(const Daemon& daemon) {
  return daemon.Get(fmt::format("/v1/audit?after={}", UINT64_MAX)).Number("last");
}

// What the audit log's JSON Schema has against these records. Empty if nothing.
std::string SchemaErrors(const std::vector<Json>& records);

// Each denial is another, so that none is folded.
inline long BeDenied(int times) {
  static uint16_t port = 0;
  for (int i = 0; i < times; ++i) Probe(Address("127.0.9.9", ++port));
  return 0;
}

// Has `agent` fail to read a new file whose name tries to be syntax. Returns its path.
inline std::string BeDeniedAHostileName(Puppet& agent) {
  std::string path = MakeTemporaryDirectory() +
                     "/a\nMESSAGE=b\r\" ' res=success \x1b[2J\x7f\xc2\x9b\xe2\x80\xae\xff\\x41\\";
  WriteFile(path, "");
  const auto read = [](const std::string& file) { return open(file.c_str(), O_RDONLY); };
  EXPECT_EQ(agent.Call(read, path), -EPERM);
  return path;
}

// What follows `start` in `text`, up to the next double quote.
inline std::string QuotedAfter(const std::string& text, std::string_view start) {
  const size_t found = text.find(start);
  if (found == std::string::npos) throw std::runtime_error(fmt::format("no {} in {}", start, text));
  const size_t first = found + start.size();
  return text.substr(first, text.find('"', first) - first);
}

}  // namespace capfence::test
