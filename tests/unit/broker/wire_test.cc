// The broker's readers and filters, on input that is cut at every place.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "base/encoding.h"
#include "broker/wire/credentials.h"
#include "broker/wire/dns.h"
#include "broker/wire/first_bytes.h"
#include "broker/wire/problems.h"
#include "broker/wire/reply_filter.h"
#include "broker/wire/websocket.h"
#include "tests/unit/broker/peer.h"

namespace capfence::broker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::literals;

const std::string kValue = "sk-Zq81/Xw4+Rb7\"kV2n";
const std::string kStandIn = "sk-0123456789abcdef0";

std::shared_ptr<const Swaps> SwapsOf(std::string_view value = kValue) {
  Swaps swaps;
  AddSwapsFor(value, kStandIn, swaps);
  return std::make_shared<const Swaps>(std::move(swaps));
}

TEST(Redacting, FindsTheValueAsServersSpellIt) {
  const Redactor redactor(SwapsOf(), false);
  for (std::string text : {kValue, "sk-zq81/xw4+rb7\"kv2n"s, "sk-Zq81%2FXw4%2BRb7%22kV2n"s,
                           R"(sk-Zq81\/Xw4+Rb7\"kV2n)"s}) {
    redactor.Redact(text);
    EXPECT_THAT(text, ::testing::StartsWith(kStandIn));
  }
  for (const std::string before : {"", "a", "me", "me:"}) {
    std::string text = EncodeBase64(before + kValue + "!");
    redactor.Redact(text);
    EXPECT_THAT(DecodeBase64(text).value(), HasSubstr(kStandIn.substr(1, kStandIn.size() - 2)));
  }
}

RC_GTEST_PROP(Redacting, HowATextIsCutMakesNoDifference, ()) {
  const Texts pieces = {kValue, kValue.substr(0, 7), kValue.substr(7), "s", "sk", " ",
                        "\n",   EncodeBase64(kValue)};
  std::string text;
  for (const std::string& piece : *rc::gen::container<Texts>(rc::gen::elementOf(pieces)))
    text += piece;
  Redactor redactor(SwapsOf(), false);
  std::string out;
  for (size_t at = 0, step = 0; at < text.size(); at += step) {
    step = *rc::gen::inRange<size_t>(1, 40);
    redactor.Feed(std::string_view(text).substr(at, step), out);
  }
  redactor.Flush(out);
  redactor.Redact(text);
  RC_ASSERT(out == text);
  RC_ASSERT(out.find(kValue) == std::string::npos);
}

TEST(Redacting, WhatIsHeldBackTellsNothingOfTheValueAndNeverDelaysAnEvent) {
  const auto held = [](std::string_view text) {
    Redactor redactor(SwapsOf(), false);
    std::string out;
    redactor.Feed(text, out);
    return redactor.held();
  };
  EXPECT_EQ(held("a guess: sk-Zq8"), 6);
  EXPECT_EQ(held("a guess: sk-Zq7"), 6);
  EXPECT_EQ(held("data: sk-Zq8\n\n"), 0);
}

TEST(Inserting, OneValueCannotCompleteThePlaceholderOfAnother) {
  Credentials credentials;
  credentials.Update({{"a", "aaaaaaaa", "1-hidden"}, {"b", "bbbbbbb1", "b-hidden"}});
  Head request{.fields = {{"X", "bbbbbbbaaaaaaaa bbbbbbb1"}}};
  Must(credentials.Insert(request, [](const std::string&) { return true; }));
  EXPECT_EQ(request.fields.front().value, "bbbbbbb1-hidden b-hidden");
}

TEST(ReplyFilters, ABodyThatInflatesGreatlyComesInSmallParts) {
  const std::string compressed = Gzip(std::string(size_t{16} << 20, '\0'));
  Head head{.status = 200, .fields = {{"Content-Encoding", "GZIP"}}, .length = compressed.size()};
  ReplyFilter filter = Must(ReplyFilter::For(head, SwapsOf()));
  EXPECT_EQ(head.length, std::nullopt);
  size_t total = 0;
  for (std::string_view rest = compressed; !rest.empty() || filter.has_more();) {
    std::string out;
    Must(filter.Feed(rest, out));
    EXPECT_LE(out.size(), kMostHeadBytes);
    total += out.size();
  }
  EXPECT_EQ(total, 16 << 20);
}

TEST(ReplyFilters, AGrpcMessageKeepsItsLengthAndIsNotHeldBack) {
  const std::string longer = kValue + "andMore";
  Head head{.status = 200, .version = 20, .fields = {{"content-type", "application/grpc"}}};
  ReplyFilter filter = Must(ReplyFilter::For(head, SwapsOf(longer)));
  const std::string prefix = BigEndian(longer.size() + 2, 5);
  const std::string message = prefix + longer + "sk";
  std::string_view rest = message;
  std::string out;
  Must(filter.Feed(rest, out));
  EXPECT_EQ(out, prefix + kStandIn + "0000000sk");
}

TEST(WebSockets, AValueIsFoundAcrossFragmentsAndAroundAPing) {
  const std::string frames =
      "\x01\x07" + kValue.substr(0, 7) + "\x89\x14" + kValue + "\x80\x0d" + kValue.substr(7);
  for (size_t cut = 0; cut < frames.size(); ++cut) {
    WebSocketFilter filter(SwapsOf());
    std::string out;
    Must(filter.Feed(frames.substr(0, cut), out));
    Must(filter.Feed(frames.substr(cut), out));
    EXPECT_EQ(out, fmt::format("\x89\x14{0}\x81\x14{0}", kStandIn));
  }
  for (const std::string_view bad : {"\xc1\1x"sv, "\x81\x81mask"sv, "\x80\0"sv, "\x09\0"sv}) {
    std::string out;
    EXPECT_FALSE(WebSocketFilter(SwapsOf()).Feed(bad, out));
  }
}

TEST(FirstBytes, AClientHelloIsReadHoweverItIsCutIntoRecords) {
  const std::string whole = ClientHello("api.test", {"h2", "http/1.1"});
  const std::string message = whole.substr(5);
  for (size_t cut = 1; cut < message.size(); ++cut) {
    const std::string first = "\x16\3\1" + BigEndian(cut, 2) + message.substr(0, cut);
    EXPECT_EQ(Must(ReadFirstBytes(first)).protocol, Protocol::kStartOfTls);
    const FirstBytes hello = Must(ReadFirstBytes(
        first + "\x16\3\1" + BigEndian(message.size() - cut, 2) + message.substr(cut)));
    EXPECT_EQ(hello.server_name, "api.test");
    EXPECT_THAT(hello.applications, ElementsAre("h2", "http/1.1"));
  }
  EXPECT_FALSE(ReadFirstBytes("\x15\3\1\0\2\1\x5a"s + whole)) << "a server may skip a warning";
}

TEST(FirstBytes, WhateverALenientServerTakesForHttpIsHttp) {
  const std::vector<std::pair<std::string, Protocol>> table = {
      {"GET / HTTP/1.1\r\n", Protocol::kHttp1},
      {"\r\nget\t/  http/1.1\n", Protocol::kHttp1},
      {"PRI * HTTP/2.0\r\n", Protocol::kHttp2},
      {"GET /a", Protocol::kUnclear},
      {"SSH-2.0-OpenSSH\r\n", Protocol::kOther},
      {"*1\r\n$4\r\nPING\r\n", Protocol::kOther},
      {"\0\0\0\x08\x04\xd2\x16\x2f"s, Protocol::kPostgres}};
  for (const auto& [bytes, protocol] : table)
    EXPECT_EQ(Must(ReadFirstBytes(bytes)).protocol, protocol) << bytes;
}

TEST(Dns, NothingOfAQueryButItsNameAndTypeGoesOn) {
  const DnsQuery query =
      ReadDnsQuery("id\x01\x30\0\1\0\0\0\0\0\1\3aPi\4TEST\0\0\x10\0\1smuggled"s).value();
  EXPECT_EQ(query.name, "api.test");
  const std::string fresh = FreshDnsQuery(query, 0x4142);
  EXPECT_EQ(fresh, "AB\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\x10\0\1"s);
  EXPECT_EQ(AsReplyTo(query, fresh + "text", kMostUdpBytes),
            "id\1\0\0\1\0\0\0\0\0\0\3aPi\4TEST\0\0\x10\0\1text"s);
  EXPECT_EQ(AsReplyTo(query, fresh + std::string(500, 'x'), kMostUdpBytes).substr(0, 4),
            "id\x83\x80");
  EXPECT_EQ(ReadDnsQuery("id\x81\0\0\1\0\0\0\0\0\0\0\0\1\0\1"s).has_value(), false);
  EXPECT_EQ(ReadDnsQuery("id\1\0\0\2\0\0\0\0\0\0\3api\0\0\1\0\1"s).value().question, "");
}

TEST(Problems, KeepTheirNumbersAndQuoteWhatAClientSent) {
  const Error busy{Code::kRateLimited, "wait", {{"retry_after_ms", uint64_t{250}}}};
  EXPECT_THAT(ProblemResponse(busy), ::testing::EndsWith(",\"retry_after_ms\":250}\n"));
  EXPECT_THAT(ProblemResponse(broker::Denial("revoked", "EACCES", "", "\x1b[2J")),
              Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace capfence::broker
