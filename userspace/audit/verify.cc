#include "audit/verify.h"

#include "audit/files.h"

namespace capfence::audit {
namespace {

constexpr size_t kStretchBytes = size_t{1} << 20;

class Verifier {
 public:
  explicit Verifier(std::optional<Head> known) : known_(std::move(known)) {}

  bool failed() const { return result_.flaw.has_value(); }

  // The last line of a file that is in use may be unfinished.
  Result<> Check(const LogFile& file) {
    if (!file.exists()) return {};
    ++result_.files;
    file_ = file.path();
    line_ = 1;
    uint64_t offset = 0;
    while (true) {
      CF_ASSIGN(const std::string block, file.ReadLines(offset, kStretchBytes));
      if (block.empty()) break;
      offset += block.size();
      for (std::string_view lines = block; !lines.empty(); ++line_) {
        CheckLine(TakeLine(lines));
        if (failed()) return {};
      }
    }
    if (file.last_seq() && (file.last_seq() != result_.head.seq || offset != file.Size())) {
      Flag(fmt::format("is not where it should be: the file must end with record {}",
                       *file.last_seq()));
    }
    return {};
  }

  Result<Verification> Finish(const std::string& path) {
    if (file_.empty()) file_ = path;
    if (!failed() && known_ && result_.head.seq < known_->seq) {
      Flag(fmt::format("is missing: the daemon has written up to record {}", known_->seq));
    }
    if (!failed() && result_.first_seq == 0) {
      return Fail(Code::kNotFound, "there are no audit records in {}", path);
    }
    return std::move(result_);
  }

 private:
  void CheckLine(std::string_view line) {
    if (line.ends_with(kTornMark)) {
      ++result_.torn_lines;
      return;
    }
    const uint64_t seq = SeqOf(line).value_or(0);
    if (std::string problem = ProblemOf(seq, line); !problem.empty()) {
      Flag(std::move(problem), seq);
      return;
    }
    if (result_.first_seq == 0) result_.first_seq = seq;
    result_.head = HeadAt(line).value();
  }

  // Retention may have removed what the oldest record follows.
  std::string ProblemOf(uint64_t seq, std::string_view line) const {
    const std::optional<Link> link = LinkOf(line);
    if (seq == 0 || !link) return "is not a record with a hash";
    if (HashOf(link->hashed) != link->hash) return "does not match its hash";
    if (known_ && known_->seq == seq && known_->hash != link->hash) {
      return "has another hash than the daemon gave it: it or an earlier one was rewritten";
    }
    if (result_.first_seq == 0 && seq > 1) return "";
    if (seq != result_.head.seq + 1) return fmt::format("is missing: record {} is there", seq);
    return link->prev == result_.head.hash ? "" : "does not follow the hash of the one before";
  }

  void Flag(std::string problem, uint64_t own_seq = 0) {
    const uint64_t seq = result_.first_seq == 0 ? own_seq : result_.head.seq + 1;
    result_.flaw = Flaw{seq, file_, line_, std::move(problem)};
  }

  std::optional<Head> known_;
  Verification result_;
  std::string file_;
  uint64_t line_ = 1;
};

}  // namespace

Result<Verification> VerifyLog(const std::string& log, const std::optional<Head>& known) {
  Verifier verifier(known);
  for (std::optional<uint64_t> passed = 0; passed && !verifier.failed();) {
    CF_ASSIGN(const LogFile file, LogFile::OpenAfter(log, *passed));
    CF_TRY(verifier.Check(file));
    passed = file.last_seq();
  }
  return verifier.Finish(log);
}

Result<Verification> VerifyFile(const std::string& path) {
  Verifier verifier(std::nullopt);
  CF_ASSIGN(const LogFile file, LogFile::Open(path));
  CF_TRY(verifier.Check(file));
  return verifier.Finish(path);
}

}  // namespace capfence::audit
