#include "tests/unit/broker/rig.h"

#include <netdb.h>
#include <sys/un.h>

#include <boost/asio/post.hpp>
#include <future>

#include "base/files.h"
#include "base/trust_files.h"
#include "daemon/broker_answers.h"

namespace {

std::mutex resolved_mutex;
std::vector<std::string> resolved;

}  // namespace

// The linker puts this in the broker's way, so that no test asks a name server.
extern "C" int __real_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**);
extern "C" int __wrap_getaddrinfo(const char* host, const char*, const addrinfo* hints,
                                  addrinfo** found) {
  const std::string name = host;
  {
    const std::lock_guard lock(resolved_mutex);
    resolved.push_back(name);
  }
  if (name == "absent.test" || !name.ends_with(".test")) return EAI_NONAME;
  const char* first = name == "inner.test"   ? "127.1.0.1"
                      : name == "twice.test" ? "127.0.0.2"
                                             : "127.0.0.1";
  const int status = __real_getaddrinfo(first, nullptr, hints, found);
  if (status != 0 || name != "twice.test") return status;
  return __real_getaddrinfo("127.0.0.1", nullptr, hints, &(*found)->ai_next);
}

namespace capfence::broker {
namespace {

Fd OpenUnixSocket(const std::string& path, decltype(connect) call) {
  Fd opened(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (call(opened.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    throw std::runtime_error("cannot open " + path);
  return opened;
}

}  // namespace

BrokerRig::BrokerRig() {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  Resolved();
  host_.Apply(kBrokerPolicy);
  family_ = host_.Create("agent");
  Must(ReplaceFile(host_.dir / "roots.pem", real_authority.CertificatePem(), 0644));
  setenv("SSL_CERT_FILE", (host_.dir / "roots.pem").c_str(), 1);
}

// The broker must end by itself, once its clients and servers have gone.
void BrokerRig::TearDown() {
  if (!broker_) return;
  OnDaemonThread([&] { channel_->Send(ToBroker{.retire = true}); });
  site = Listener();
  broker_thread_.join();
  io_.stop();
  daemon_thread_.join();
}

void BrokerRig::OnDaemonThread(const std::function<void()>& work) {
  std::packaged_task<void()> task(work);
  std::future<void> done = task.get_future();
  asio::post(io_, [task = std::move(task)]() mutable { task(); });
  done.get();
}

void BrokerRig::Attach(Fd socket) {
  const auto answer = [this](const boost::json::value& json, Fd) {
    const auto message = protocol::FromJson<FromBroker>(json);
    const std::lock_guard lock(mutex_);
    if (message.question)
      channel_->Send(
          ToBroker{.answer = AnswerQuestion(host_.controller(), family_, *message.question)});
  };
  channel_ = Channel::Open(io_, std::move(socket), {answer, [] {}});
  channel_->Send(ToBroker{.settings = settings});
}

void BrokerRig::StartBroker() {
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  Fd listener = OpenUnixSocket(host_.dir / "broker", bind);
  listen(listener.get(), 1);
  settings.authority = Must(host_.controller().resources.authorities.PemOf(family_));
  broker_.emplace(host_.controller().state.mirror.maps().sandboxes, Fd(ends[0]),
                  std::move(listener));
  Must(broker_->LoadRoots());
  broker_->timeouts() = timeouts;
  Attach(Fd(ends[1]));
  broker_thread_ = std::thread([this] { broker_->Run(); });
  daemon_thread_ = std::thread([this] {
    const auto work = asio::make_work_guard(io_);
    io_.run();
  });
}

void BrokerRig::StopDaemon() {
  OnDaemonThread([&] { channel_.reset(); });
}

void BrokerRig::StartNextDaemon() {
  OnDaemonThread([&] { Attach(OpenUnixSocket(host_.dir / "broker", connect)); });
}

Peer BrokerRig::Hand(Connection connection) {
  if (!broker_) StartBroker();
  connection.caller = WithHost([&](NativeHost& host) {
    const SandboxId id = host.Named(sandbox).id;
    return Caller{id, family_, host.controller().state.mirror.SlotOf(id), 1000, "client"};
  });
  Peer client(port_.Call());
  const Fd accepted = port_.Accept();
  OnDaemonThread([&] { channel_->Send(ToBroker{.connection = connection}, accepted.get()); });
  return client;
}

std::string BrokerRig::AuthorityFile() {
  return WithHost([&](NativeHost& host) {
    return Must(host.controller().resources.authorities.TrustFolderOf(family_)) + "/" +
           kAuthorityFile;
  });
}

BrokerRig::Pair BrokerRig::OpenTls(const std::string& application) {
  Peer client = Call("api.test");
  std::future<Peer> server = std::async(std::launch::async, [&] {
    Peer accepted(site.Accept());
    if (!accepted.AcceptTls(real_authority, "api.test", application))
      throw std::runtime_error("the site's handshake failed");
    return accepted;
  });
  if (!client.ConnectTls("api.test", AuthorityFile(), {"h2", "http/1.1"}))
    throw std::runtime_error("the client's handshake failed");
  return {std::move(client), server.get()};
}

CapabilityId BrokerRig::Mint(const Texts& scopes, Class cls) {
  return WithHost([&](NativeHost& host) { return host.Mint(sandbox, scopes, cls); });
}

void BrokerRig::Revoke(CapabilityId id) {
  WithHost([&](NativeHost& host) { host.Revoke(id); });
}

void BrokerRig::AddSecret() {
  WithHost([&](NativeHost& host) {
    Must(host.controller().secrets.Add(host.Operator(), {"key", {At("api.test")}, {}, kKey}));
  });
}

std::string BrokerRig::Placeholder(std::string_view holder) {
  return WithHost([&](NativeHost& host) {
    return Must(host.controller().secrets.EnvironmentOf(host.Named(holder))).placeholders.at("KEY");
  });
}

Texts BrokerRig::Denials() {
  auto records = WithHost([](NativeHost& host) { return host.Records("denied"); });
  Texts lines;
  for (; records_taken_ < records.size(); ++records_taken_) {
    const auto text = [&](const char* key) {
      return std::string(records[records_taken_][key].as_string());
    };
    lines.push_back(
        fmt::format("{} {} {} {}", text("errno"), text("reason"), text("class"), text("object")));
  }
  return lines;
}

Texts BrokerRig::Resolved() {
  const std::lock_guard lock(resolved_mutex);
  return std::exchange(resolved, {});
}

std::string RequestTo(uint16_t port, std::string_view method_and_path, std::string_view fields) {
  return fmt::format("{} HTTP/1.1\r\nHost: api.test:{}\r\n{}\r\n", method_and_path, port, fields);
}

std::string ReplyWith(std::string_view body, std::string_view fields) {
  return fmt::format("HTTP/1.1 200 OK\r\n{}Content-Length: {}\r\n\r\n{}", fields, body.size(),
                     body);
}

}  // namespace capfence::broker
