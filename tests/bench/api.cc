#include "tests/bench/api.h"

#include <boost/json/serialize.hpp>

#include "base/encoding.h"
#include "base/files.h"
#include "tests/guest/harness/sockets.h"

namespace capfence::test {

Api::Api(const Daemon& daemon) : connection_(ConnectToPath(daemon.SocketPath())) {}

Json Api::Post(std::string_view target, const Fields& body) {
  return Request("POST", target, boost::json::serialize(body));
}

Admission Api::AskToEnter(std::string_view sandbox) {
  const Json reply = Post(fmt::format("/v1/sandboxes/{}/launch", sandbox), {}).Ok();
  return {{.pass = static_cast<uint32_t>(reply.Number("pass")),
           .sandbox_id = reply.Number("sandbox_id"),
           .slot = static_cast<uint32_t>(reply.Number("slot")),
           .epoch = reply.Number("epoch")},
          DecodeBase64Url(reply.Text("filter")).value()};
}

Json Api::Request(std::string_view method, std::string_view target, std::string_view body) {
  constexpr std::string_view kEndOfHead = "\r\n\r\n";
  constexpr std::string_view kLength = "Content-Length: ";
  const std::string request = fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\n{}{}{}{}", method,
                                          target, kLength, body.size(), kEndOfHead, body);
  const BootTime sent = BootNow();
  Checked(WriteAll(connection_.get(), "the daemon's socket", request));
  std::string bytes;
  const auto receive = [&] {
    std::array<char, 65536> more;
    const ssize_t length = read(connection_.get(), more.data(), more.size());
    took_ = BootNow() - sent;
    if (length <= 0) throw std::runtime_error("the daemon hung up after: " + bytes);
    bytes.append(more.data(), length);
  };
  while (bytes.find(kEndOfHead) == std::string::npos) receive();
  const size_t start = bytes.find(kEndOfHead) + kEndOfHead.size();
  const size_t length = std::stoul(bytes.substr(bytes.find(kLength) + kLength.size()));
  while (bytes.size() < start + length) receive();
  return Json::Parse(std::string_view(bytes).substr(start));
}

void Enter(const Admission& admission) {
  if (!Checked(EnterSandbox(admission.ticket, {}))) {
    throw std::runtime_error("the ticket is out of date");
  }
  Checked(DropPrivileges());
  Checked(LoadFilter(admission.filter));
}

}  // namespace capfence::test
