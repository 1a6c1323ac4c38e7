#include "fleet/session.h"

#include <charconv>

namespace capfence::fleet {
namespace {

// An old status that someone has written again does not match what etcd says of its key.
Peers::Statuses ReadStatuses(const Context& context, const std::vector<Entry>& entries) {
  Peers::Statuses statuses;
  for (const Entry& entry : entries) {
    MemberId member = 0;
    std::from_chars(entry.key.data() + context.keys.Hosts().size(),
                    entry.key.data() + entry.key.size(), member, 16);
    if (entry.key != context.keys.Host(member)) continue;
    const auto status = context.Verify<Status>("status", entry.value);
    const bool is_genuine = status && status->member == member && status->writes == entry.writes &&
                            (status->writes <= 1 || status->created == entry.created);
    statuses[member] = {entry.changed, is_genuine ? std::optional(*status) : std::nullopt};
  }
  return statuses;
}

}  // namespace

Session::Session(Context& context, Applier& applier, std::function<void(const Message&)> on_answer)
    : context_(context), applier_(applier), on_answer_(std::move(on_answer)) {
  context_.etcd.Watch(context_.keys.Log(), std::bind_front(&SharedLog::OnWatch, &log_));
  context_.etcd.Watch(context_.keys.Inbox(context_.self()),
                      [this](const std::vector<Entry>& entries) {
                        if (entries.empty()) context_.SyncNow();
                        OnInbox(entries);
                        context_.wake();
                      });
  CatchUp();
}

void Session::Step() {
  if (link_.is_busy()) return;
  log_.ExpireProposals([this] { return Problem(); });
  const BootTime now = BootNow();
  if (now < link_.retry_at()) return;
  const bool proposals_first = std::exchange(proposals_go_next_, false);
  if (log_.must_reload()) return log_.Reload();
  if (log_.is_current()) {
    uploader_.Continue();
    if (proposals_first) log_.AppendNextProposal();
  }
  if (link_.is_busy()) return;
  if (now >= context_.next_sync) return Sync();
  if (!outbox_.empty()) return SendMessages();
  if (uploader_.is_repairing()) return log_.ContinueRepair();
  if (!log_.is_current()) return;
  log_.AppendNextProposal();
  if (!link_.is_busy() && context_.NeedsJoin()) log_.TryJoin();
  if (!link_.is_busy()) outbox_.DeleteStaleKeys();
}

bool Session::has_started() const {
  return synced_ || link_.failures_in_a_row() >= context_.options.urls.size() ||
         log_.needs_snapshot() || !log_.join_error().empty();
}

std::string Session::Problem() const {
  for (const std::string* text :
       {&link_.error(), &log_.error(), &log_.join_error(), &applier_.error()}) {
    if (!text->empty()) return *text;
  }
  if (!lease_.is_recovering()) return "";
  return "back in touch, and waiting to hear from " + lease_.awaited_hosts();
}

Result<> Session::CheckLease() const {
  if (context_.HoldsLease()) return {};
  const std::string problem = Problem();
  return Fail(Code::kLeaseLapsed, "host {} is out of touch with the fleet{}{}",
              context_.options.host_name, problem.empty() ? "" : ": ", problem);
}

// Why this host can't follow the log or commit it, if it can't.
const std::string& Session::CatchUpError() const {
  return log_.error().empty() ? applier_.error() : log_.error();
}

// One transaction writes the status and reads the log. So a record either came before it, and is
// committed before the lease is extended, or comes after the new lease began.
void Session::Sync() {
  constexpr size_t kHostsPerInterval = 16;  // A larger fleet is scanned less often.
  const Keys& keys = context_.keys;
  SyncRequest request{.asked = BootNow(), .error = CatchUpError()};
  Transaction sync;
  // A host reports an error once, and then writes no status, so that others see its lease lapse.
  request.writes_status =
      !context_.NeedsJoin() && (request.error.empty() || request.error != reported_error_);
  if (request.writes_status)
    lease_.AddStatus(sync, lease_.is_recovering() ? Problem() : request.error);
  request.log = log_.AddRead(sync.then);
  const std::string inbox = keys.Inbox(context_.self());
  request.inbox_step = sync.then.Take(inbox, EndOf(inbox));
  request.messages = outbox_.AddWrites(sync.then);
  if (request.asked >= context_.next_scan || request.asked >= context_.graph().lease() ||
      context_.NeedsJoin()) {
    request.hosts_step = sync.then.Get(keys.Hosts(), EndOf(keys.Hosts()));
    const size_t intervals = 1 + context_.ledger().members.size() / kHostsPerInterval;
    context_.next_scan = request.asked + intervals * context_.sync_interval();
  }
  context_.next_sync = request.asked + context_.sync_interval();
  link_.Run(sync, [this, request](const Outcome& outcome) { OnSync(outcome, request); });
}

void Session::OnSync(const Outcome& outcome, const SyncRequest& request) {
  if (!outcome.succeeded) {  // A reply was lost, etcd was restored, or this daemon is new.
    lease_.OnStatusConflict(outcome);
    context_.peers.ForgetRevisions();
    log_.MarkNotCurrent();
    return context_.ScanNow();
  }
  OnMessagesSent(request.messages);
  if (request.writes_status) {
    reported_error_ = request.error;
    lease_.OnStatusWritten(outcome.revision);
  }
  context_.peers.NoteRevision(outcome.revision, BootNow(), 2 * context_.lease());
  log_.OnRead(outcome, request.log);
  OnInbox(outcome.All(request.inbox_step));
  if (!log_.is_current()) {
    if (request.hosts_step) context_.ScanInNextSync();
    synced_ = synced_ || !log_.error().empty();
    return;
  }
  if (request.hosts_step) OnScan(outcome, request);
  if (!applier_.error().empty() || !context_.HoldsLease()) CatchUp();
  if (context_.NeedsJoin()) return;
  log_.OnJoined();
  if (CatchUpError() != reported_error_ || (CatchUpError().empty() && !request.writes_status))
    context_.SyncNow();
  if (!request.writes_status) return;
  if (applier_.error().empty()) lease_.Renew(request.asked);
  synced_ = true;
}

void Session::OnScan(const Outcome& outcome, const SyncRequest& request) {
  const Peers::Statuses statuses = ReadStatuses(context_, outcome.All(*request.hosts_step));
  for (const auto& [id, key] : statuses) {
    const auto& [changed, status] = key;
    if (status && status->needs_snapshot) uploader_.StartOnRequest(changed, outcome.revision);
  }
  // The scan counts at the head that its own transaction saw. The replica may be past that.
  const auto head = context_.Verify<Mark>("head", outcome.One(request.log.head_step).value);
  context_.peers.NoteScan(context_.replica, statuses, head ? head->position : 0, request.asked,
                          BootNow());
  ++scans_;
  outbox_.OnScan(statuses, outcome.revision);
  if (log_.CheckWatchStalled()) context_.etcd.RestartWatches();
}

void Session::SendMessages() {
  Transaction send;
  const size_t count = outbox_.AddWrites(send.then);
  link_.Run(send, [this, count](const Outcome&) { OnMessagesSent(count); });
}

void Session::OnMessagesSent(size_t count) {
  outbox_.RemoveSent(count);
  proposals_go_next_ = true;
}

void Session::OnInbox(const std::vector<Entry>& entries) {
  for (const Entry& entry : entries) {
    const auto message = context_.Verify<Message>("message", entry.value);
    if (!message) continue;
    context_.peers.NoteClaim(context_.replica, message->from, message->committed);
    if (message->nonce != 0) on_answer_(*message);
  }
}

}  // namespace capfence::fleet
