// The frames that a client or a server may send the broker.
#include "broker/wire/http2.h"

#include "tests/fuzz/target.h"

namespace capfence {
namespace {

using broker::Head;
using broker::Http2End;

// It answers each request with the request's own fields.
class Echo final : public Http2End::Handler {
  void OnHead(Http2End& end, int32_t stream, Head head, bool is_last) override {
    std::string text = head.method + head.target;
    for (const broker::Field& field : head.fields) text += field.name + field.value;
    Require(text.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos,
            "no field has a line end");
    Require(text.size() <= broker::kMostHeadBytes, "a head is bounded");
    if (!head.method.empty())
      end.SendReply(stream, {.status = 200, .fields = head.fields}, !is_last);
  }
  void OnBody(Http2End& end, int32_t stream, std::string_view bytes) override {
    end.Acknowledge(stream, bytes.size());
  }
  void OnEnd(Http2End& end, int32_t stream) override { end.Resume(stream); }
  void OnClose(Http2End&, int32_t, broker::StreamError) override {}
  void OnSentEnd(Http2End&, int32_t) override {}
  void OnGoAway(Http2End& end) override { end.GoAway(); }
  Http2End::Output TakeOutput(Http2End&, int32_t, char*, size_t) override {
    return {0, true, {{"a", "b"}}};
  }
};

void Drive(Http2End& end, std::string_view input) {
  constexpr std::string_view kSettings("\0\0\0\4\0\0\0\0\0", 9);
  std::string out;
  Result<> fine = end.Receive(kSettings);
  for (size_t at = 0; fine && at < input.size(); at += 64)
    fine = end.Send(out).and_then([&] { return end.Receive(input.substr(at, 64)); });
}

}  // namespace

void Fuzz(std::string_view input) {
  Echo echo;
  Http2End server(Http2End::Role::kServer, echo);
  Require(server.Receive("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").has_value(), "the preface is taken");
  Drive(server, input);
  Http2End client(Http2End::Role::kClient, echo);
  client.SendRequest({.method = "GET", .target = "/", .fields = {{"host", "a.test"}}}, true, false);
  Drive(client, input);
}

}  // namespace capfence
