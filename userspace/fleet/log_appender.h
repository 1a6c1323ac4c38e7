// Appends this host's records to the log: its proposals, and the one that makes it a member.
#pragma once

#include "fleet/log_follower.h"

namespace capfence::fleet {

class LogAppender {
 public:
  LogAppender(Context& context, EtcdLink& link, ProposalQueue& proposals, LogFollower& follower,
              SnapshotUploader& uploader)
      : context_(context),
        link_(link),
        proposals_(proposals),
        follower_(follower),
        uploader_(uploader) {}

  // Each of these starts at most one transaction.
  void AppendNextProposal();
  void TryJoin();

  const std::string& join_error() const { return join_error_; }
  void OnJoined() { join_error_.clear(); }

 private:
  std::string WhyNotJoin() const;
  MemberId MemberRemovedBy(const Body& body) const;
  Result<> Append(uint64_t nonce, Body body);

  Context& context_;
  EtcdLink& link_;
  ProposalQueue& proposals_;
  LogFollower& follower_;
  SnapshotUploader& uploader_;
  std::string join_error_;
};

}  // namespace capfence::fleet
