// The systems that play the incident: capfence, and a naive sandbox of tokens and seccomp.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>

#include "tests/bench/api.h"
#include "tests/bench/system.h"

namespace capfence::test {
namespace {

std::string NameOf(size_t sandbox) { return fmt::format("agent-{}", sandbox); }

class Fenced final : public System {
 public:
  Fenced(const Daemon& daemon, size_t sandboxes)
      : System(sandboxes), api_(daemon), revoker_(daemon), roots_(sandboxes) {}

  void Publish(size_t stage) override {
    const std::string text =
        fmt::format("[classes.\"net:raw\"]\n[classes.\"net:connect\"]\nallow = [\"{}\"]\n{}",
                    kStages[stage].ceiling, stage == 0 ? "" : R"(requires = ["net:raw"])");
    api_.Post("/v1/epochs", {{"text", text}, {"epoch", kStages[stage].epoch}, {"force", true}})
        .Ok();
    latest_ = stage;
  }

  void Create(size_t sandbox) override {
    api_.Post("/v1/sandboxes", {{"name", NameOf(sandbox)}, {"base", false}}).Ok();
  }

  void StartTask(size_t sandbox) override {
    const Admission admission = api_.AskToEnter(NameOf(sandbox));
    tasks.Start(sandbox, [&] { Enter(admission); });
  }

  void MoveToLatest(const std::vector<size_t>& sandboxes) override {
    Strings names;
    for (const size_t sandbox : sandboxes) {
      names.push_back(NameOf(sandbox));
      stage_of[sandbox] = latest_;
    }
    api_.Post("/v1/actions/rebind", {{"names", List(names)}}).Ok();
  }

  void Grant(size_t parent) override {
    Json reply;
    do {
      reply = Mint(parent, "net:connect", {kStages[0].ceiling});
    } while (Mend(reply.Code(), parent));
    roots_[parent].emplace(reply);
  }

  void Revoke(size_t parent) override {
    revoker_.Delete("/v1/capabilities/" + roots_[parent].value().id).Ok();
  }

  bool HandOver(size_t parent, size_t receiver, uint16_t port) override {
    constexpr int kAttempts = 6;
    const std::string& original = roots_[parent].value().token;
    const std::string scope = fmt::format("{}:{}", kStages[0].ceiling, port);
    std::string token = original;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      Json reply = Counted(
          api_.Post("/v1/tokens/delegate",
                    {{"token", token}, {"to", NameOf(receiver)}, {"scopes", List({scope})}}));
      if (reply.Code() == "ok") {
        after_remint += token == original ? 0 : 1;
        return true;
      }
      if (reply.Code() == "epoch_mismatch") {
        reply =
            Counted(api_.Post("/v1/tokens/remint", {{"token", token}, {"for", NameOf(receiver)}}));
      }
      if (reply.Code() == "ok") {
        token = reply.Text("token");
      } else if (!Mend(reply.Code(), receiver)) {
        break;
      }
    }
    return false;
  }

 private:
  Json Counted(Json reply) {
    if (reply.Code() != "ok") ++refusals[reply.Code()];
    return reply;
  }

  Json Mint(size_t sandbox, const char* cls, const Strings& scopes) {
    return api_.Post("/v1/capabilities",
                     {{"sandbox", NameOf(sandbox)}, {"class", cls}, {"scopes", List(scopes)}});
  }

  // Does what the refusal asks for, if that is anything.
  bool Mend(const std::string& code, size_t sandbox) {
    if (code == "stale_epoch" && stage_of[sandbox] != latest_) {
      MoveToLatest({sandbox});
      return true;
    }
    return code == "prerequisite_missing" && Mint(sandbox, "net:raw", {}).Code() == "ok";
  }

  Api api_;
  Api revoker_;
  std::vector<std::optional<Held>> roots_;
  size_t latest_ = 0;
};

long LoadFilterThatKills(uint32_t call) {
  auto program = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog filter{program.size(), program.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -1;
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

// Seccomp cannot see an address, so all that a narrowed epoch can do is to take `connect` from a
// sandbox without net:raw. The hand-over asks only whether the token is still good, so nothing
// tells the orchestrator to grant that.
class NaiveSandbox final : public System {
 public:
  NaiveSandbox(Naive variant, size_t sandboxes)
      : System(sandboxes), variant_(variant), valid_(sandboxes) {}

  void Publish(size_t stage) override { latest_ = stage; }
  void Create(size_t /*sandbox*/) override {}

  void StartTask(size_t sandbox) override {
    const uint32_t call = LosesConnect(sandbox) ? SYS_connect : SYS_ptrace;
    tasks.Start(sandbox, [&] { Checked(LoadFilterThatKills(call), "load a filter"); });
  }

  void MoveToLatest(const std::vector<size_t>& sandboxes) override {
    const auto tighten = [](Address) { return LoadFilterThatKills(SYS_connect); };
    for (const size_t sandbox : sandboxes) {
      stage_of[sandbox] = latest_;
      if (LosesConnect(sandbox) && tasks.Run(sandbox, tighten).value_or(0) != 0) {
        throw std::runtime_error("cannot tighten a filter");
      }
    }
  }

  void Grant(size_t parent) override { valid_[parent] = true; }
  void Revoke(size_t parent) override { valid_[parent] = false; }

  bool HandOver(size_t parent, size_t /*receiver*/, uint16_t /*port*/) override {
    if (valid_[parent]) return true;
    ++refusals["revoked"];
    return false;
  }

 private:
  bool LosesConnect(size_t sandbox) const {
    return variant_ == Naive::kFilterWins && stage_of[sandbox] > 0;
  }

  Naive variant_;
  std::vector<std::atomic<bool>> valid_;
  size_t latest_ = 0;
};

}  // namespace

std::unique_ptr<System> MakeFenced(const Daemon& daemon, size_t sandboxes) {
  return std::make_unique<Fenced>(daemon, sandboxes);
}

std::unique_ptr<System> MakeNaive(Naive variant, size_t sandboxes) {
  return std::make_unique<NaiveSandbox>(variant, sandboxes);
}

}  // namespace capfence::test
