// What a host reads from outside: the key file, etcd's URLs, and sealed values.
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "fleet/channel.h"
#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

// Format 1, under the key and prefix of SignerOf. Fleets have stored the like, so never edit these.
constexpr std::string_view kGoldenSnapshot =
    R"(4TAflTcCOyJN86vt8MAoRSnnmzVw_shYU6Lngr9DsIA {"head":{"position":7,"hash":"seventh"},"mem)"
    R"(bers":[[15,{"name":"west","lease_ms":5000,"wrote_at":2,"wrote_nonce":22}],[1844674407370)"
    R"(9551614,{"name":"east","lease_ms":10000,"wrote_at":7,"wrote_nonce":77}]],"epochs":[[41,{)"
    R"("number":41,"text":"# 41\n","published_at":"2026-01-02T03:04:05Z","host":"east","applied)"
    R"(":true,"request":"r1","position":3,"bound_at":3}]],"exports":[[11,{"id":11,"giver":18446)"
    R"(744073709551614,"holder":15,"ancestors":[10],"request":"","revoked_at":7}]],"version":1})";
constexpr std::string_view kGoldenRecord =
    R"(kUbk_tLTZ2tIpdI-j_2BYRmF3rrQxJQcYZpWkYL4GKE {"position":8,"previous":"seventh","author":)"
    R"(18446744073709551614,"nonce":88,"kind":"offer","body":{"grant":{"id":21,"giver":18446744)"
    R"(073709551614,"holder":15,"ancestors":[20,19],"request":"r2","revoked_at":0},"after":9,"s)"
    R"(andbox":"child","from":"parent","from_group":"default","token_epoch":41,"remint":true,"c)"
    R"(ls":"net:connect","parent_scopes":["127.0.0.0/8"],"parent_except":["127.9.0.0/16"],"pare)"
    R"(nt_expires":18446744073709551615,"parent_depth":1,"parent_link":"bGluaw","names_files":f)"
    R"(alse,"scopes":["127.0.0.1"],"except":["127.0.0.1:22"],"ttl_ns":5,"delegable":false},"ver)"
    R"(sion":1})";
constexpr MemberId kGoldenEast = UINT64_MAX - 1;

struct KeyFile : testing::Test {
  void Write(const std::string& bytes, mode_t mode = 0600) const {
    std::filesystem::remove(path);
    std::ofstream(path) << bytes;
    ASSERT_EQ(chmod(path.c_str(), mode), 0);
  }
  void ExpectRefused(std::string_view problem) const {
    const Result<std::string> key = ReadFleetKey(path);
    EXPECT_EQ(CodeOf(key), "bad_request");
    EXPECT_EQ(DetailOf(key), fmt::format("the fleet key \"{}\" {}", path, problem));
  }

  static constexpr std::string_view kNotPrivate = "must be private: give it to root, with mode 600";
  ScratchDir dir;
  std::string path = dir / "fleet.key";
};

TEST_F(KeyFile, IsTakenByteForByte) {
  for (const std::string& key : {std::string(31, '\0') + "\n", std::string(4096, '\xff')}) {
    Write(key, 0400);
    EXPECT_EQ(Must(ReadFleetKey(path)), key);
  }
}

TEST_F(KeyFile, HasFrom32To4096Bytes) {
  for (const size_t size : {0, 31}) {
    Write(std::string(size, 'k'));
    ExpectRefused(fmt::format(
        "has {} bytes, and needs at least 32: `head -c 32 /dev/urandom` gives them", size));
  }
  Write(std::string(4097, 'k'));
  ExpectRefused(fmt::format("can't be used: {} is larger than 4096 bytes", path));
}

TEST_F(KeyFile, GivesOthersNoAccess) {
  for (const mode_t mode : {0640, 0620, 0610, 0604, 0602, 0601}) {
    Write(std::string(32, 'k'), mode);
    ExpectRefused(kNotPrivate);
  }
}

TEST_F(KeyFile, BelongsToTheDaemonsUser) {
  Write(std::string(32, 'k'));
  if (chown(path.c_str(), geteuid() + 1, getegid()) != 0) GTEST_SKIP() << "chown takes root";
  ExpectRefused(kNotPrivate);
}

TEST_F(KeyFile, IsARegularFile) {
  ExpectRefused("can't be read: No such file or directory");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  ExpectRefused("is not a regular file");
  std::filesystem::remove(path);
  ASSERT_EQ(mkdir(path.c_str(), 0700), 0);
  ExpectRefused("is not a regular file");
}

TEST(Endpoints, HaveASchemeAHostAndAPort) {
  for (const auto& [url, parts] :
       std::map<std::string, std::string>{{"http://127.0.0.1:2379", "false 127.0.0.1 2379"},
                                          {"https://etcd-1.a_b:65535/", "true etcd-1.a_b 65535"},
                                          {"https://[::1]:1", "true ::1 1"}}) {
    const Endpoint endpoint = Must(ParseEndpoint(url));
    EXPECT_EQ(endpoint.url, url);
    EXPECT_EQ(fmt::format("{} {} {}", endpoint.tls, endpoint.host, endpoint.port), parts);
  }
}

TEST(Endpoints, HaveNothingElse) {
  for (const char* url :
       {"", "etcd:2379", "unix://etcd:2379", "http://", "http://etcd", "http://2379",
        "http://etcd:", "http://:2379", "http://etcd:0", "http://etcd:65536", "http://etcd:-1",
        "http://etcd:2379/v3", "http://etcd:2379//", "http://me@etcd:2379", "http://a b:2379",
        "http://::1:2379", "http://[::1]", "http://[]:2379", "http://[::1:2379"}) {
    const Result<Endpoint> endpoint = ParseEndpoint(url);
    EXPECT_EQ(CodeOf(endpoint), "bad_request") << url;
    EXPECT_EQ(DetailOf(endpoint),
              fmt::format("\"{}\" is not http://HOST:PORT or https://HOST:PORT", url));
  }
}

TEST(Signatures, GiveBackTheirText) {
  for (const std::string& text : {std::string(), std::string(" a\0b\xff", 5)}) {
    const std::string signed_text = SignerOf().Sign("record", text);
    EXPECT_EQ(signed_text, fmt::format("{} {}", Signer::MacOf(signed_text), text));
    EXPECT_EQ(SignerOf().Verify("record", signed_text), text);
  }
}

// The MAC names the record, so not even another spelling of it may pass.
TEST(Signatures, BreakWithAnyChange) {
  const Signer signer = SignerOf();
  const std::string signed_text = signer.Sign("record", "text");
  for (size_t i = 0; i < signed_text.size(); ++i) {
    EXPECT_EQ(signer.Verify("record", std::string_view(signed_text).substr(0, i)), std::nullopt)
        << i;
    for (int flip = 1; flip < 256; ++flip) {
      std::string changed = signed_text;
      changed[i] = static_cast<char>(changed[i] ^ flip);
      EXPECT_EQ(signer.Verify("record", changed), std::nullopt) << changed;
    }
  }
  EXPECT_EQ(signer.Verify("record", signed_text + " "), std::nullopt);
}

TEST(Signatures, PassForNoOtherKindPrefixOrKey) {
  const std::string signed_text = SignerOf().Sign("record", "text");
  EXPECT_EQ(SignerOf().Verify("snapshot", signed_text), std::nullopt);
  EXPECT_EQ(SignerOf('k', "/other/").Verify("record", signed_text), std::nullopt);
  EXPECT_EQ(SignerOf('x').Verify("record", signed_text), std::nullopt);
  EXPECT_EQ(SignerOf('k', "/capfence/r").Verify("ecord", signed_text), std::nullopt);
  EXPECT_EQ(SignerOf().Verify("recordt", fmt::format("{} ext", Signer::MacOf(signed_text))),
            std::nullopt);
}

TEST(Signatures, EncryptATextAnewEachTimeFromAllButTheKey) {
  const Signer signer = SignerOf();
  const std::string text(32, 's');
  const std::string encrypted = signer.Encrypt(text);
  EXPECT_EQ(encrypted.size(), 64);
  EXPECT_EQ(signer.Decrypt(encrypted), text);
  EXPECT_NE(signer.Encrypt(text).substr(24), encrypted.substr(24));  // Past the salt.
  EXPECT_NE(SignerOf('x').Decrypt(encrypted), text);
  EXPECT_EQ(signer.Decrypt(signer.Encrypt("")), "");
  EXPECT_EQ(signer.Decrypt(encrypted.substr(0, 20)), std::nullopt);
  EXPECT_EQ(signer.Decrypt(encrypted + "!"), std::nullopt);
}

TEST(Format, ASnapshotOfVersion1StillOpens) {
  const Ledger ledger =
      Must(Decode<Ledger>(SignerOf().Verify("snapshot", kGoldenSnapshot).value_or("")));
  EXPECT_EQ(ledger.head, (Mark{7, "seventh"}));
  EXPECT_EQ(MemberNamed(ledger, "east"), kGoldenEast);
  EXPECT_EQ(ledger.members.at(kWest).lease_ms, 5000);
  EXPECT_EQ(ledger.epochs.at(41).text, "# 41\n");
  EXPECT_EQ(ledger.exports.at(11).revoked_at, 7);
  EXPECT_EQ(SignerOf().Sign("snapshot", Encode(ledger)), kGoldenSnapshot);
}

TEST(Format, ARecordOfVersion1StillOpens) {
  const Record record =
      Must(Decode<Record>(SignerOf().Verify("record", kGoldenRecord).value_or("")));
  EXPECT_EQ(record.position, 8);
  EXPECT_EQ(record.author, kGoldenEast);
  const auto& offer = std::get<Offer>(record.body);
  EXPECT_EQ(offer.grant.ancestors, (std::vector<CapabilityId>{20, 19}));
  EXPECT_EQ(offer.sandbox, "child");
  EXPECT_EQ(offer.parent_expires, kNever);
  EXPECT_EQ(SignerOf().Sign("record", Encode(record)), kGoldenRecord);
}

std::string RecordText(std::string_view kind, std::string_view body) {
  return fmt::format(
      R"({{"position":2,"previous":"h","author":3,"nonce":4,"kind":"{}","body":{},"version":1}})",
      kind, body);
}

TEST(Format, EachKindOfRecordKeepsItsNames) {
  const auto expect = [](const Body& body, std::string_view kind, std::string_view fields) {
    const std::string text = RecordText(kind, fields);
    EXPECT_EQ(Encode(Record{2, "h", 3, 4, body}), text);
    EXPECT_EQ(Encode(Must(Decode<Record>(text))), text);
  };
  expect(Join{"east", 5, true}, "join", R"({"name":"east","lease_ms":5,"lost_history":true})");
  expect(Removal{5}, "removal", R"({"member":5})");
  expect(SharedEpoch{5, "t", "p", "h", true, "r"}, "epoch",
         R"({"number":5,"text":"t","published_at":"p","host":"h","applied":true,)"
         R"("request":"r","position":0,"bound_at":0})");
  expect(Binding{5}, "binding", R"({"epoch":5})");
  expect(Ending{{5, 6}, {7}}, "ending", R"({"revoked":[5,6],"forgotten":[7]})");
  expect(Inquiry{5, "s", 6}, "inquiry", R"({"to":5,"sandbox":"s","capability":6})");
  expect(Poll{"t", true, false, true}, "poll",
         R"({"text":"t","apply":true,"force":false,"keep_filters":true})");
}

TEST(Format, ANewerVersionIsRefused) {
  constexpr std::string_view kRefusal =
      "the fleet's log has format 2, and this capfenced reads 1: upgrade it";
  EXPECT_EQ(DetailOf(Decode<Record>(R"({"version":2})")), kRefusal);
  EXPECT_EQ(DetailOf(Decode<Ledger>(R"({"version":2})")), kRefusal);
}

TEST(Format, WhatIsNotARecordIsRefused) {
  for (const char* text : {"", "[]", "{}", R"({"version":"1"})", R"({"version":1})"}) {
    EXPECT_EQ(CodeOf(Decode<Record>(text)), "system") << text;
  }
  EXPECT_EQ(DetailOf(Decode<Record>(RecordText("other", "{}"))),
            "this capfenced cannot read the fleet's log: unknown kind of record");
}

}  // namespace
}  // namespace capfence::fleet
