// The sinks, against a real journald and a real auditd.
#include <sys/stat.h>

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "tests/guest/audit/records.h"

namespace capfence::test {
namespace {

class Journald {
 public:
  Journald() {
    if (ReadFile("/etc/machine-id").value_or("").size() < 32) {
      WriteFile("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
    }
    process_.emplace(Strings{"/lib/systemd/systemd-journald"});
  }
  Journald(const Journald&) = delete;
  ~Journald() {
    process_.reset();
    std::error_code ignored;
    std::filesystem::remove_all("/run/systemd/journal", ignored);
    std::filesystem::remove_all("/run/log/journal", ignored);
  }

  void Signal(int number) const { process_->Signal(number); }

  static std::string Read(const Strings& arguments) {
    return Process(Concat({"journalctl", "--quiet", "--all", "-t", "capfence"}, arguments))
        .Wait()
        .out;
  }

  static Numbers SeqsUpTo(uint64_t last) {
    Numbers numbers;
    Await("journald", [&] {
      numbers.clear();
      for (const std::string& line : Lines(Read({"-o", "cat", "--output-fields=CAPFENCE_SEQ"}))) {
        numbers.push_back(std::stoul(line));
      }
      return !numbers.empty() && numbers.back() >= last;
    });
    return numbers;
  }

 private:
  std::optional<Process> process_;
};

class Auditd {
 public:
  Auditd() {
    WriteFile(folder_ + "/auditd.conf",
              fmt::format("log_file = {0}/audit.log\nplugin_dir = {0}/plugins\nlog_format = RAW\n"
                          "flush = NONE\nspace_left = 2\nadmin_space_left = 1\n",
                          folder_));
    Checked(mkdir((folder_ + "/plugins").c_str(), 0700), "make a folder");
    process_.emplace(Strings{"auditd", "-n", "-c", folder_});
  }
  Auditd(const Auditd&) = delete;
  // Auditing would slow down every later case.
  ~Auditd() {
    EXPECT_NO_THROW({
      process_->Signal(SIGTERM);
      process_->Wait();
      OutputOf({"auditctl", "-e", "0"});
    });
  }

  std::string Search(const Strings& arguments) const {
    return Process(Concat({"ausearch", "--input", folder_ + "/audit.log", "-m", "TRUSTED_APP"},
                          arguments))
        .Wait()
        .out;
  }

  Numbers SeqsUpTo(uint64_t last) const {
    constexpr std::string_view kField = " cf_seq=";
    Numbers numbers;
    Await("auditd", [&] {
      if (HasEnded(process_->pid())) throw std::runtime_error("auditd: " + process_->Errors());
      numbers.clear();
      for (const std::string& line : Lines(Search({"--raw"}))) {
        numbers.push_back(std::stoul(line.substr(line.find(kField) + kField.size())));
      }
      return !numbers.empty() && numbers.back() >= last;
    });
    return numbers;
  }

 private:
  std::string folder_ = MakeTemporaryDirectory();
  std::optional<Process> process_;
};

void ExpectInJournal(const std::string& path) {
  const std::vector<Json> entries =
      ParseLines(Journald::Read({"-o", "json", "CAPFENCE_EVENT=denied", "CAPFENCE_SANDBOX=agent"}));
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(Unescape(entries[0].Text("CAPFENCE_OBJECT")), path);
  EXPECT_EQ(entries[0]["CAPFENCE_REASON"], "no_capability");
  EXPECT_EQ(entries[0]["PRIORITY"], "5");
  const Strings shown = Lines(Journald::Read({"CAPFENCE_EVENT=denied"}));
  ASSERT_EQ(shown.size(), 1);
  EXPECT_EQ(Printable(shown[0]), shown[0]);
  EXPECT_EQ(Unescape(QuotedAfter(shown[0], " object=\"")), path);
}

void ExpectInLinuxAudit(const Auditd& auditd, const std::string& path) {
  const Strings failed = Lines(auditd.Search({"--raw", "--success", "no"}));
  ASSERT_EQ(failed.size(), 1);
  EXPECT_THAT(failed[0], HasSubstr(" msg='op=denied "));
  EXPECT_THAT(failed[0], ::testing::EndsWith(" res=failed'"));
  EXPECT_EQ(Unescape(QuotedAfter(failed[0], " cf_object=\"")), path);
  const std::string succeeded = auditd.Search({"--raw", "--success", "yes"});
  EXPECT_THAT(succeeded, HasSubstr("op=create "));
  EXPECT_THAT(succeeded, Not(HasSubstr("op=denied ")));
  const std::string interpreted = auditd.Search({"--interpret", "--success", "no"});
  EXPECT_THAT(interpreted, HasSubstr("res=failed"));
  EXPECT_THAT(interpreted, Not(HasSubstr("res=success")));
  for (const std::string& line : Lines(interpreted)) EXPECT_EQ(Printable(line), line);
}

TEST(AuditSinks, EachGetsEveryRecordOnceAsTextThoughItStartsLateOrStalls) {
  Daemon daemon({"--journald", "--linux-audit", "--log-file-bytes=16384", "--log-files=100"});
  daemon.Create("agent");
  Puppet agent(daemon, "agent");
  const std::string path = BeDeniedAHostileName(agent);
  Await("both sinks to be missed", [&] {
    const std::string errors = daemon.process().Errors();
    return errors.find("cannot reach journald") != std::string::npos &&
           errors.find("auditd is not running") != std::string::npos;
  });

  const Journald journald;
  uint64_t last = LastSeq(daemon);
  EXPECT_EQ(Journald::SeqsUpTo(last), Range(1, last));
  const Auditd auditd;  // Only now, since journald may turn auditing off as it starts.
  EXPECT_EQ(auditd.SeqsUpTo(last), Range(1, last));
  ExpectInJournal(path);
  ExpectInLinuxAudit(auditd, path);

  // More than journald's socket holds. The other sink, a commit and a stop all go on.
  journald.Signal(SIGSTOP);
  const int queue = std::stoi(Checked(ReadFile("/proc/sys/net/unix/max_dgram_qlen")));
  agent.Call(BeDenied, queue + 40);
  daemon.Mint("agent", "net:connect", {"127.0.0.2"});
  last = LastSeq(daemon);
  EXPECT_EQ(auditd.SeqsUpTo(last), Range(1, last));
  EXPECT_EQ(daemon.Stop().status, 0);
  EXPECT_LT(std::stoul(Checked(ReadFile(daemon.directory() + "/log/journald.cursor"))), last);

  journald.Signal(SIGCONT);
  daemon.Start();
  last = LastSeq(daemon);
  EXPECT_EQ(Journald::SeqsUpTo(last), Range(1, last));
  EXPECT_EQ(auditd.SeqsUpTo(last), Range(1, last));
}

}  // namespace
}  // namespace capfence::test
