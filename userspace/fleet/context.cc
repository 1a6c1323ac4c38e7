#include "fleet/context.h"

#include "base/text.h"

namespace capfence::fleet {

bool Context::NeedsJoin() const {
  const Member* own = replica.own_entry();
  return !CanRevoke() || own->name != options.host_name || own->lease_ms * 1'000'000 != lease();
}

Result<MemberId> Context::FindHost(const std::string& host) const {
  const MemberId member = MemberNamed(ledger(), host);
  if (member != 0) return member;
  return Fail(Code::kNotFound, "the fleet has no host {}: `capfence fleet status` lists them",
              Quote(host));
}

void Context::ScanNow() {
  SyncNow();
  ScanInNextSync();
  wake();
}

void Context::Report(std::string change, std::string host) const {
  std::vector<Fact> facts = {{"change", std::move(change)}};
  if (!host.empty()) facts.push_back({"host", std::move(host)});
  facts.push_back({"position", position()});
  controller.Report("fleet", std::move(facts));
}

}  // namespace capfence::fleet
