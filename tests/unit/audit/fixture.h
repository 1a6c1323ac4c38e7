// A log in a folder of its own.
#pragma once

#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include <numeric>

#include "audit/files.h"
#include "audit/log.h"
#include "audit/verify.h"
#include "base/files.h"
#include "tests/unit/policy/helpers.h"
#include "tests/unit/store/scratch.h"

namespace capfence {

using Numbers = std::vector<uint64_t>;

inline Numbers Range(uint64_t first, uint64_t last) {
  Numbers numbers(last + 1 - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

struct LogTest : testing::Test {
  // With this much padding, the third record fills the smallest file that is allowed.
  static constexpr size_t kThirdOfAFile = 1200;

  void Reopen() { log = Must(AuditLog::Open(path, options)); }
  void KeepSmallFiles(size_t files) {
    options = {.file_bytes = 4096, .files = files};
    Reopen();
  }

  void Add(std::vector<Fact> facts = {}) {
    log.Add({"mint", 7, BootNow(), std::move(facts)});
    ASSERT_TRUE(log.Flush());
  }
  void AddSized(size_t bytes) { Add({{"pad", std::string(bytes, 'x')}}); }
  void AddThirds(int count) {
    for (int i = 0; i < count; ++i) AddSized(kThirdOfAFile);
  }

  boost::json::array RecordsOn(AuditQuery query = {}) const {
    boost::json::array records;
    for (int pages = 0; pages < 1000; ++pages) {
      const AuditPage page = Must(log.Read(query));
      records.insert(records.end(), page.records.begin(), page.records.end());
      if (!page.more) return records;
      query.after = page.next;
    }
    throw std::runtime_error("the pages do not end");
  }

  // The numbers of the records on every page. A `retention_gap` shows as 0, then its first and its
  // last.
  Numbers ReadOn(AuditQuery query = {}) const {
    Numbers numbers;
    for (const auto& record : RecordsOn(std::move(query))) {
      if (record.at("event") == "retention_gap") {
        numbers.insert(numbers.end(), {0, record.at("first_seq").to_number<uint64_t>()});
      }
      numbers.push_back(record.at("seq").to_number<uint64_t>());
    }
    return numbers;
  }

  Numbers Archives() const { return Must(audit::ListArchives(path)); }

  void ExpectIntact(uint64_t first, uint64_t last) const {
    const audit::Verification chain = Must(audit::VerifyLog(path, log.written()));
    EXPECT_FALSE(chain.flaw) << chain.flaw->seq << " " << chain.flaw->problem;
    EXPECT_EQ(chain.first_seq, first);
    EXPECT_EQ(chain.head.seq, last);
    EXPECT_EQ(chain.head.hash, log.written().hash);
  }

  ScratchDir dir;
  std::string path = dir / "audit.jsonl";
  AuditOptions options;
  AuditLog log = Must(AuditLog::Open(path));
};

}  // namespace capfence
