#include "daemon/brokers.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <boost/json/serialize.hpp>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/encoding.h"
#include "base/text.h"
#include "daemon/broker_answers.h"
#include "daemon/file_workers.h"
#include "graph/family.h"
#include "kernel/addresses.h"
#include "policy/filter.h"

namespace capfence {
namespace {

// Binds or connects. It goes by way of the folder's descriptor, since a socket's path must be
// short.
Result<Fd> OpenBrokerSocket(const std::string& folder, const std::string& name,
                            decltype(connect) call) {
  const Fd place(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  Fd opened(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", place.get(), name)
      .copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (place && opened &&
      call(opened.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0)
    return opened;
  return FailErrno("open the socket {}/{}", folder, name);
}

// By the name of its socket. Those that nothing listens on any more are removed.
std::map<std::string, Fd> ConnectToBrokersIn(const std::string& folder) {
  std::map<std::string, Fd> found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    Result<Fd> connection = OpenBrokerSocket(folder, entry.path().filename(), connect);
    if (connection) found[entry.path().filename()] = std::move(*connection);
    if (!connection) unlink(entry.path().c_str());
  }
  return found;
}

Fd OpenSandboxesMap(const Controller& controller) {
  return Fd(bpf_obj_get((controller.kernel.pin_dir() + "/cf_sandboxes").c_str()));
}

uint64_t IdOfMap(const Fd& map) {
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  bpf_obj_get_info_by_fd(map.get(), &info, &length);
  return info.id;
}

}  // namespace

Brokers::Brokers(boost::asio::io_context& io, Backend& backend, const Callers& callers,
                 BrokerProgram& program, const DaemonOptions& options)
    : io_(io),
      backend_(backend),
      controller_(backend.controller),
      callers_(callers),
      program_(program),
      folder_(controller_.state.paths.broker_folder),
      uid_(std::to_string(options.broker_uid)),
      settings_{IdOfMap(OpenSandboxesMap(controller_)), "", options.upstream_proxy,
                options.upstream_bypass} {
  for (auto& [name, socket] : ConnectToBrokersIn(folder_)) {
    const SandboxId family = ParseUnsigned(name.substr(0, name.find('-'))).value_or(0);
    Retire(Attach({family, name}, std::move(socket), {settings_.maps}));
  }
}

// No map has the id 0.
void Brokers::StopAll(const std::string& folder) {
  const std::string text =
      boost::json::serialize(protocol::ToJson(broker::ToBroker{.settings = broker::Settings()}));
  for (const auto& [name, socket] : ConnectToBrokersIn(folder))
    send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

Brokers::Entry Brokers::Attach(Broker broker, Fd socket, const broker::Settings& settings) {
  const auto entry = all_.insert(all_.end(), std::move(broker));
  const auto on_message = [this, entry](const boost::json::value& json, Fd) {
    Take(entry, protocol::FromJson<broker::FromBroker>(json));
  };
  entry->channel =
      broker::Channel::Open(io_, std::move(socket), {on_message, [this, entry] { Drop(entry); }});
  entry->channel->Send(broker::ToBroker{.settings = settings});
  return entry;
}

Result<Brokers::Entry> Brokers::Start(SandboxId family) {
  broker::Settings settings = settings_;
  if (family != 0) {
    CF_ASSIGN(settings.authority, controller_.resources.authorities.PemOf(family));
  }
  if (filter_.empty()) {
    CF_ASSIGN(filter_, CompileFilter(BuiltInSyscalls()).map(EncodeBase64Url));
  }
  CF_TRY(controller_.kernel.RestorePins());
  const Fd map = OpenSandboxesMap(controller_);
  CF_ASSIGN(const uint32_t slots, MaxEntries(map.get()));
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return FailErrno("make a socket pair");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const Sandbox* top = controller_.state.graph.KnownSandbox(family);
  Broker broker{family, fmt::format("{}-{:016x}", family, RandomNumber())};
  CF_TRY(MakeDirectories(folder_, 0700));
  CF_ASSIGN(const Fd listener, OpenBrokerSocket(folder_, broker.socket_name, bind));
  const Result<pid_t> started =
      callers_.Reserve(listener.get(), 0).and_then([&]() -> Result<pid_t> {
        if (listen(listener.get(), 4) != 0) return FailErrno("listen for the next daemon");
        return program_.Start(
            {"proxy", uid_, uid_, filter_, std::to_string(slots), std::to_string(family),
             std::to_string(top != nullptr ? top->owner : 0)},
            {theirs.get(), listener.get(), map.get()});
      });
  if (!started) unlink(fmt::format("{}/{}", folder_, broker.socket_name).c_str());
  CF_ASSIGN(broker.pid, Result<pid_t>(started));
  return serving_[family] = Attach(std::move(broker), std::move(ours), settings);
}

void Brokers::Retire(Entry entry) {
  std::erase_if(serving_, [&](const auto& serving) { return serving.second == entry; });
  entry->channel->Send(broker::ToBroker{.retire = true});
}

void Brokers::Drop(Entry entry) {
  if (std::erase_if(serving_, [&](const auto& serving) { return serving.second == entry; }) != 0)
    spdlog::warn("{} has ended, and its streams with it; the next connection starts another",
                 broker::kProgramName);
  if (program_.IsUnreaped(entry->pid)) kill(entry->pid, SIGKILL);
  unlink(fmt::format("{}/{}", folder_, entry->socket_name).c_str());
  all_.erase(entry);
}

void Brokers::RetireUnused() {
  std::vector<Entry> unused;
  for (const auto& [family, entry] : serving_) {
    if (family != 0 && controller_.state.graph.LiveSandbox(family) == nullptr)
      unused.push_back(entry);
  }
  for (const Entry entry : unused) Retire(entry);
}

void Brokers::Take(Entry entry, const broker::FromBroker& message) {
  if (message.datagram) {
    if (const auto reply = entry->replies.extract(message.datagram->id))
      reply.mapped()(DecodeBase64Url(message.datagram->bytes).value_or(""));
  } else if (message.idle) {
    if (entry->family != 0) Retire(entry);  // It takes the values of its secrets with it.
  } else if (message.question) {
    if (!entry->channel->Send(broker::ToBroker{
            .answer = AnswerQuestion(controller_, entry->family, *message.question)}))
      Drop(entry);
  }
}

// If the broker has just ended, another is started.
Result<Brokers::Entry> Brokers::Send(SandboxId family, const broker::ToBroker& message,
                                     int attached) {
  if (const auto found = serving_.find(family); found != serving_.end()) {
    const Entry entry = found->second;
    if (entry->channel->is_backlogged()) return Fail(Code::kRateLimited, "the broker is busy");
    if (entry->channel->Send(message, attached)) return entry;
    Drop(entry);
  }
  Result<Entry> started = Start(family);
  if (started) (*started)->channel->Send(message, attached);
  if (!started) spdlog::error("{}", started.error().detail);
  return started;
}

broker::Caller Brokers::CallerOf(const Sandbox& sandbox, const cf_caller& stamp) const {
  const State& state = controller_.state;
  return {sandbox.id, RootOf(state.graph, sandbox).id, state.mirror.SlotOf(sandbox.id), stamp.pid,
          Escape({stamp.comm, strnlen(stamp.comm, sizeof(stamp.comm))})};
}

SandboxId Brokers::BrokerFamilyOf(const broker::Caller& caller) const {
  const Graph& graph = controller_.state.graph;
  const Sandbox* sandbox = graph.LiveSandbox(caller.sandbox);
  return sandbox != nullptr && (sandbox->owner != 0 || NeedsAuthority(graph, *sandbox))
             ? caller.family
             : 0;
}

Result<broker::Connection> Brokers::Describe(const cf_proxied& proxied) {
  const Graph& graph = controller_.state.graph;
  const Sandbox* sandbox = graph.LiveSandbox(proxied.caller.sandbox_id);
  if (proxied.caller.sandbox_id == 0 && !HasDiagnostics(IPPROTO_TCP))
    return Fail(Code::kUnsupportedHost, "{}: {}", NoDiagnostics(IPPROTO_TCP),
                DiagnosticsFix(IPPROTO_TCP));
  if (sandbox == nullptr) return Fail(Code::kForbidden, "this proxy is only for sandboxes");
  // No hook has limited the rate of a guest on AF_VSOCK.
  if (proxied.caller.pid == 0 && proxied.purpose == CF_NOT_STEERED)
    CF_TRY(ChargeAsRequest(backend_, proxied.caller));
  broker::Connection connection{CallerOf(*sandbox, proxied.caller)};
  const NetScope peer = AddressOf(proxied.peer);
  if (proxied.purpose == CF_FOR_LOOKUP) connection.is_for_lookups = true;
  if (proxied.purpose == CF_FOR_ADDRESS) connection.destination = FormatScope(peer);
  if (proxied.purpose != CF_FOR_NAME) return connection;
  connection.destination =
      fmt::format("{}:{}", controller_.host_names.NameOf(proxied.host), peer.first_port);
  connection.peer = FormatScope(peer);
  // The loopback of a private network is not the host's, where the broker would take it.
  const bool is_private = RootOf(graph, *sandbox).network != 0 && cf_is_local(&proxied.peer);
  if (!is_private && !controller_.host_names.IsMadeUp(connection.caller.family, peer) &&
      controller_.connections.HoldsPeer(*sandbox, peer)) {
    connection.holds_peer = true;
  }
  return connection;
}

// Only a broker can wait for a client's first bytes, so it gives refusals too.
void Brokers::Serve(const Fd& connection, const cf_proxied& proxied) {
  Result<broker::Connection> described = Describe(proxied);
  if (!described)
    described = broker::Connection{.refusal = std::string(TraitsOf(described.error().code).name),
                                   .detail = described.error().detail};
  const Result<Entry> sent =
      Send(BrokerFamilyOf(described->caller), {.connection = *described}, connection.get());
  const Sandbox* sandbox = controller_.state.graph.LiveSandbox(proxied.caller.sandbox_id);
  if (!sent && sandbox != nullptr) controller_.connections.ReportLimit(*sandbox, proxied.caller);
}

void Brokers::Answer(std::string_view dns_query, const cf_proxied& proxied, Reply reply) {
  constexpr size_t kMostUnanswered = 8192;
  const Sandbox* sandbox = controller_.state.graph.LiveSandbox(proxied.caller.sandbox_id);
  if (sandbox == nullptr || proxied.purpose != CF_FOR_LOOKUP) return;
  const broker::Datagram query{++last_datagram_, EncodeBase64Url(dns_query),
                               CallerOf(*sandbox, proxied.caller),
                               FormatScope(AddressOf(proxied.peer))};
  const Result<Entry> sent = Send(BrokerFamilyOf(query.caller), {.datagram = query}, -1);
  if (!sent) return controller_.connections.ReportLimit(*sandbox, proxied.caller);
  auto& replies = (*sent)->replies;
  replies[query.id] = std::move(reply);
  if (replies.size() > kMostUnanswered) replies.erase(replies.begin());
}

}  // namespace capfence
