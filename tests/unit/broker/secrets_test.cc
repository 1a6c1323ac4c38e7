// Secrets and HTTP rules, where the broker ends TLS and speaks HTTP/1.
#include <future>

#include "base/encoding.h"
#include "tests/unit/broker/rig.h"

namespace capfence::broker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using namespace std::literals;

struct WithSecret : BrokerRig {
  WithSecret() {
    AddSecret();
    use = Mint({"key"}, Class::kSecretUse);
    placeholder = Placeholder();
  }

  std::string Request(std::string_view method_and_path = "GET /",
                      const std::string& fields = "") const {
    return RequestTo(site.port(), method_and_path, "X-Key: " + placeholder + "\r\n" + fields);
  }
  // Gives the request as the site gets it.
  static Message Exchange(Pair& pair, std::string_view request) {
    pair.client.Say(request);
    Message got = pair.server.HearRequest();
    pair.server.Say(ReplyWith("done"));
    EXPECT_EQ(pair.client.HearReply().body, "done");
    return got;
  }
  // Gives the status of a request that must not reach the site.
  unsigned Refusal(std::string_view request) {
    Pair pair = OpenTls();
    pair.client.Say(request);
    const unsigned status = pair.client.HearReply().head.status;
    EXPECT_EQ(pair.server.HearAll(), "") << request;
    return status;
  }

  CapabilityId use = 0;
  std::string placeholder;
};

struct Secrets : WithSecret {
  Secrets() { Mint({"*.test"}); }

  // The site answers a request with these parts, each in a TLS record of its own.
  Message ReplyTo(const Texts& parts) {
    Pair pair = OpenTls();
    pair.client.Say(Request());
    pair.server.HearRequest();
    for (const std::string& part : parts) pair.server.Say(part);
    return pair.client.HearReply();
  }
};

TEST_F(Secrets, TheValueGoesIntoFieldsAndNowhereElse) {
  Pair pair = OpenTls();
  const Message got = Exchange(
      pair,
      Request("POST /" + placeholder,
              fmt::format("Authorization: Basic {}\r\nCookie: a={}; b\r\nContent-Length: {}\r\n",
                          EncodeBase64("me:" + placeholder), placeholder, kKey.size())) +
          placeholder);
  EXPECT_EQ(got.Field("X-Key"), kKey);
  EXPECT_EQ(got.Field("Authorization"), "Basic " + EncodeBase64("me:" + kKey));
  EXPECT_EQ(got.Field("Cookie"), "a=" + kKey + "; b");
  EXPECT_EQ(got.head.target + " " + got.body, "/" + placeholder + " " + placeholder);
  EXPECT_THAT(Denials(), IsEmpty());
}

TEST_F(Secrets, AnEchoComesBackAsThePlaceholder) {
  const Message plain =
      ReplyTo({ReplyWith("it is " + kKey, "Location: https://other.test/?k=" + kKey + "\r\n")});
  EXPECT_EQ(plain.body, "it is " + placeholder);
  EXPECT_EQ(plain.Field("Location"), "https://other.test/?k=" + placeholder);

  Texts bytewise = {"HTTP/1.1 401 Bad " + kKey + "\r\nTransfer-Encoding: chunked\r\n\r\n"};
  for (const char c : kKey) bytewise.push_back(fmt::format("1\r\n{}\r\n", c));
  bytewise.push_back("0\r\nX-Was: " + kKey + "\r\n\r\n");
  const Message chunked = ReplyTo(bytewise);
  EXPECT_EQ(chunked.body, placeholder);
  EXPECT_EQ(chunked.head.reason, "Bad " + placeholder);
  EXPECT_EQ(chunked.trailers, (Fields{{"X-Was", placeholder}}));

  const Message compressed = ReplyTo({ReplyWith(
      Gzip("a " + kKey.substr(0, 12)) + Gzip(kKey.substr(12)), "Content-Encoding: gzip\r\n")});
  EXPECT_EQ(compressed.body + " " + compressed.Field("Content-Encoding"),
            "a " + placeholder + " absent");
  for (const char* encoding : {"Content-Encoding: br", "Content-Encoding: gzip, gzip"}) {
    const Message refused = ReplyTo({ReplyWith(kKey, encoding + "\r\n"s)});
    EXPECT_EQ(refused.head.status, 502);
    EXPECT_THAT(refused.body, Not(HasSubstr(kKey)));
  }
  EXPECT_EQ(ReplyTo({"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n"}).head.status,
            502);
}

TEST_F(Secrets, SoItDoesInAWebSocket) {
  Pair pair = OpenTls();
  pair.client.Say(Request("GET /",
                          "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                          "Sec-WebSocket-Extensions: permessage-deflate\r\n"));
  const Message request = pair.server.HearRequest();
  EXPECT_EQ(request.Field("X-Key") + " " + request.Field("Sec-WebSocket-Extensions"),
            kKey + " absent");
  const std::string header = "\x81" + BigEndian(kKey.size(), 1);
  pair.server.Say("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + header +
                  kKey);
  EXPECT_EQ(pair.client.HearReply().head.status, 101);
  EXPECT_EQ(pair.client.Hear(2 + kKey.size()), header + placeholder);
  pair.client.Say("frame");
  EXPECT_EQ(pair.server.Hear(5), "frame");
  Revoke(use);
  pair.server.Say("\x81\1x");
  EXPECT_EQ(pair.client.HearAll(), "");
}

TEST_F(Secrets, NoOtherHostGetsIt) {
  EXPECT_EQ(Refusal("GET / HTTP/1.1\r\nHost: other.test\r\nX-Key: " + placeholder + "\r\n\r\n"),
            421);
  EXPECT_EQ(Refusal(Request("GET https://other.test/")), 421);
  EXPECT_EQ(Refusal(Request("GET /", "Host: other.test\r\n")), 400);
  EXPECT_EQ(Refusal(Request("GET https:///")), 400);
  EXPECT_EQ(Refusal(Request("CONNECT other.test:443")), 405);

  // Where a redirect leads, or a name that shares the address, the client has TLS with the site.
  Peer client = Call("api.test");
  const std::string hello = ClientHello("other.test");
  client.Say(hello);
  EXPECT_EQ(Peer(site.Accept()).Hear(hello.size()), hello);
}

TEST_F(Secrets, NorAServerThatCannotProveItsName) {
  const Authority stranger = Must(Authority::Make("a stranger"));
  for (const auto& [authority, name] :
       {std::pair(&stranger, "api.test"), std::pair(&real_authority, "other.test")}) {
    Peer client = Call("api.test");
    auto accepted = std::async(std::launch::async, [this, by = authority, host = name] {
      return Peer(site.Accept()).AcceptTls(*by, host, "http/1.1");
    });
    ASSERT_TRUE(client.ConnectTls("api.test", AuthorityFile(), {}));
    EXPECT_FALSE(accepted.get());
    client.Say(Request());
    const Message reply = client.HearReply();
    EXPECT_EQ(reply.head.status, 502);
    EXPECT_THAT(reply.body, HasSubstr("its certificate is not valid"));
  }
}

TEST_F(Secrets, ItIsNeverSentWithoutTls) {
  Pair pair{Call("api.test"), Peer(Fd())};
  pair.client.Say(Request());
  pair.server = Peer(site.Accept());
  EXPECT_EQ(pair.server.HearRequest().Field("X-Key"), placeholder);
}

TEST_F(Secrets, ARequestThatTwoReadersCouldFrameDifferentlyIsRefused) {
  for (const char* fields : {"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n",
                             "Transfer-Encoding: chunked\r\nContent-Length: 4\r\n",
                             "Content-Length: 4\r\nContent-Length: 5\r\n", "Content-Length: +4\r\n",
                             "Content-Length : 4\r\n", "Transfer-Encoding: xchunked\r\n",
                             "Transfer-Encoding: chunked, identity\r\n",
                             "Transfer-Encoding: identity\r\nTransfer-Encoding: chunked\r\n",
                             "X: a\nContent-Length: 4\r\n", "X: a\rContent-Length: 4\r\n"}) {
    EXPECT_EQ(Refusal(Request("POST /", fields) + "0\r\n\r\n"), 400) << fields;
  }
  for (const char* body :
       {"1\nx\r\n0\r\n\r\n", "-1\r\n", "1\r\nxy\r\n0\r\n\r\n", "1;a\nb\r\nx\r\n0\r\n\r\n"})
    EXPECT_EQ(Refusal(Request("POST /", "Transfer-Encoding: chunked\r\n") + body), 400) << body;
}

TEST_F(Secrets, NorCanABodyBeMadeTheNextRequest) {
  Pair pair = OpenTls();
  const Message hidden = Exchange(
      pair, Request("POST /", "Connection: Content-Length\r\nContent-Length: 3\r\n") + "GET");
  EXPECT_EQ(hidden.body, "GET");
  const Message upgrade =
      Exchange(pair, Request("GET /", "Connection: Upgrade\r\nUpgrade: h2c\r\n"));
  EXPECT_EQ(upgrade.Field("Upgrade"), "absent");
  EXPECT_EQ(Exchange(pair, Request("GET /", "Content-Length: 3\r\n") + "GET").Field("Connection"),
            "close");
  EXPECT_EQ(pair.server.HearAll(), "");
}

TEST_F(Secrets, AnotherSandboxsPlaceholderIsOnlyText) {
  WithHost([&](NativeHost& host) {
    host.Create("agent/child", {"secret:use=key", "net:connect=api.test"});
  });
  const std::string theirs = Placeholder("agent/child");
  ASSERT_NE(theirs, placeholder);
  Pair pair = OpenTls();
  EXPECT_EQ(Exchange(pair, Request("GET /", "X-Other: " + theirs + "\r\n")).Field("X-Other"),
            theirs);
  sandbox = "agent/child";
  Pair of_child = OpenTls();
  const Message got = Exchange(of_child, Request("GET /", "X-Own: " + theirs + "\r\n"));
  EXPECT_EQ(got.Field("X-Key") + " " + got.Field("X-Own"), placeholder + " " + kKey);
}

TEST_F(Secrets, ARevokeEndsAReplyAndTheNextRequestOfAKeptConnection) {
  Pair kept = OpenTls();
  Exchange(kept, Request());
  Pair streaming = OpenTls();
  streaming.client.Say(Request());
  streaming.server.HearRequest();
  streaming.server.Say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n");
  streaming.client.HearUntil("one\n\r\n");
  Revoke(use);
  streaming.server.Say("4\r\ntwo\n\r\n0\r\n\r\n");
  EXPECT_EQ(streaming.client.HearAll(), "");
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked secret:use key"));

  Exchange(kept, RequestTo(site.port(), "GET /public"));
  kept.client.Say(Request());
  EXPECT_EQ(kept.client.HearReply().Field("Capfence-Reason"), "revoked");
  EXPECT_EQ(kept.server.HearAll(), "");
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked secret:use key"));
}

TEST_F(Secrets, ARotationFailsNoRequestAndLetsOutNeitherValue) {
  const std::string next = "sk-test-LongerThanTheFirst0123456789abcdef";
  Pair pair = OpenTls();
  pair.client.Say(Request());
  EXPECT_EQ(pair.server.HearRequest().Field("X-Key"), kKey);
  WithHost([&](NativeHost& host) {
    Must(host.controller().secrets.Rotate(host.Operator(), "key", next));
  });
  pair.server.Say(ReplyWith(kKey));
  EXPECT_EQ(pair.client.HearReply().body, placeholder);
  pair.client.Say(Request());
  EXPECT_EQ(pair.server.HearRequest().Field("X-Key"), next);
  pair.server.Say(ReplyWith(kKey + " " + next));
  EXPECT_EQ(pair.client.HearReply().body, placeholder + " " + placeholder);
  EXPECT_THAT(Denials(), IsEmpty());
}

TEST_F(Secrets, ALargeUploadPassesWhole) {
  std::string body(size_t{8} << 20, 'x');
  for (size_t i = 0; i < body.size(); i += 4093) body[i] = static_cast<char>(i);
  Pair pair = OpenTls();
  auto got = std::async(std::launch::async, [&] { return pair.server.HearRequest(); });
  pair.client.Say(Request("PUT /", fmt::format("Content-Length: {}\r\n", body.size())) + body);
  EXPECT_TRUE(got.get().body == body);
}

TEST_F(Secrets, AHeadPastTheLimitIsRefusedWithARecord) {
  EXPECT_EQ(Refusal(Request("GET /", "X: " + std::string(kMostHeadBytes, 'x') + "\r\n")), 403);
  Texts denials;  // The broker doesn't wait for the daemon to record a limit.
  for (int tries = 0; denials.empty() && tries < 6000; ++tries, std::this_thread::sleep_for(10ms))
    denials = Denials();
  EXPECT_THAT(denials, ElementsAre("EPERM limit net:connect the proxy"));
}

TEST_F(Secrets, APolicysDenyOfARequestHoldsAlthoughTheWholeHostIsGranted) {
  Pair pair = OpenTls();
  Exchange(pair, Request("DELETE /repos/me"));
  WithHost([](NativeHost& host) {
    host.Apply(kBrokerPolicy + "deny = ['DELETE https://api.test:*/repos']\n");
  });
  Exchange(pair, Request("GET /repos/me"));
  pair.client.Say(Request("DELETE //Repos/me"));
  EXPECT_EQ(pair.client.HearReply().Field("Capfence-Reason"), "out_of_policy");
  EXPECT_THAT(Denials(), ElementsAre("EACCES out_of_policy net:http DELETE https://" +
                                     At("api.test") + "//Repos/me"));
  EXPECT_EQ(Refusal(Request("POST /repos/me", "X-HTTP-Method-Override: DELETE\r\n")), 400);
}

struct HttpRules : WithSecret {
  std::string Url(std::string_view path) const { return "https://" + At("api.test").append(path); }

  const CapabilityId rule =
      Mint({"GET " + Url("/repos/me"), "* " + Url("/inbox")}, Class::kNetHttp);
};

TEST_F(HttpRules, TheSiteGetsThePathThatWasJudged) {
  Pair pair = OpenTls();
  EXPECT_EQ(Exchange(pair, Request("GET /repos/me")).Field("X-Key"), kKey);
  EXPECT_EQ(Exchange(pair, Request("GET /repos/%6de/a%2fb?q=/../")).head.target,
            "/repos/me/a%2Fb?q=/../");
  Exchange(pair, Request("DELETE /inbox/1"));
  EXPECT_THAT(Denials(), IsEmpty());
  Revoke(rule);
  EXPECT_EQ(pair.server.HearAll(), "");
}

TEST_F(HttpRules, NoSpellingLeadsOutOfOne) {
  EXPECT_EQ(Refusal(Request("POST /repos/me")), 403);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:http POST " + Url("/repos/me")));
  for (const std::string path :
       {"/repos/men", "/repos/me/../you", "/repos/me/%2e%2e/you", "/repos/me/..%2fyou",
        "//repos/me", "/repos/me//../you", "/repos/me/..;/you", "/repos?/me"}) {
    EXPECT_EQ(Refusal(Request("GET " + path)), 403) << path;
  }
  EXPECT_EQ(Refusal(Request("get /repos/me")), 400);
  EXPECT_EQ(Refusal(Request("GET /repos/me#/../..")), 400);
  EXPECT_EQ(Refusal(Request("GET /repos/me", "X_HTTP_Method_Override: DELETE\r\n")), 400);
}

TEST_F(HttpRules, TheyAllowNoOtherTrafficToTheHost) {
  for (const std::string& bytes :
       {Request("GET /repos/me"), "\1\2\3"s, ClientHello("api.test", {"imap"})}) {
    Peer client = Call("api.test");
    client.Say(bytes);
    client.HearAll();
    EXPECT_TRUE(site.IsQuiet());
    EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect " + At("api.test")));
  }
}

}  // namespace
}  // namespace capfence::broker
