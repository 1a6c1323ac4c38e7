#include "graph/token.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/encoding.h"
#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

// These pin the released format. Their bytes were laid out in a shell, without this code, and
// hashed with `openssl dgst -sha256 [-mac HMAC -macopt key:KEY]`. If they fail, mend the code.
constexpr std::string_view kKey = "0123456789abcdef0123456789abcdef";
constexpr uint32_t kKeyId = 7;
constexpr std::string_view kRootLink =
    "21d057319d99bf6ef0edda3594c7de1bab5e326df8fb03e00e9f103242d9405b";
constexpr std::string_view kChildLink =
    "891e7fbaf51aac70dec099d054fc863966238c78f18c85493ec814df81f02cc8";
constexpr std::string_view kToken =
    "cf1_AAEAAAAH_ty6mHZUMhAAAAAAAAAABQADAAAAAAAAACmJHn-69RqscN7AmdBU_IY5ZiOMePGMhUk-yBTfgfAsyHc2"
    "HAiWNmU7-imQ33DCEfzMrVn2oba77eN6Ks_QVnHE";

Capability Root() {
  Capability root{.id = 0x0123456789abcdef, .holder = 4, .cls = Class::kNetConnect};
  root.scopes = SetOf(root.cls, {"10.1.0.0/16:443"});
  root.link = LinkOf(root, {});
  return root;
}

Capability Child() {
  Capability child{.id = 0xfedcba9876543210,
                   .holder = 5,
                   .cls = Class::kNetConnect,
                   .expires = 60 * kSecond,
                   .delegable = false};
  child.scopes = SetOf(child.cls, {"10.1.2.0/24:443"}, {"10.1.2.3"});
  child.link = LinkOf(child, Root().link);
  return child;
}

Keyring KeysOf(std::string_view secret = kKey, uint32_t id = kKeyId) {
  Keyring keys;
  keys.Add(id, secret);
  return keys;
}

std::string Hex(const Digest& digest) {
  std::string text;
  for (const char byte : digest) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

TEST(Token, HasTheReleasedFormat) {
  EXPECT_EQ(Hex(Root().link), kRootLink);
  EXPECT_EQ(Hex(Child().link), kChildLink);
  EXPECT_EQ(KeysOf().Sign(ClaimsOf(Child(), 41)), kToken);
  EXPECT_TRUE(Must(KeysOf().Verify(kToken)) == ClaimsOf(Child(), 41));
}

TEST(Token, AnyChangedBitOfItsBytesIsForged) {
  const Keyring keys = KeysOf();
  const std::string bytes = *DecodeBase64Url(kToken.substr(4));
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string changed = bytes;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ 1 << bit % 8);
    EXPECT_EQ(CodeOf(keys.Verify("cf1_" + EncodeBase64Url(changed))), "forged") << bit;
  }
}

// That covers each bit of the text, letter case, and the digits of other base64 alphabets.
TEST(Token, NoOtherByteVerifiesAtAnyPlaceOfItsText) {
  const Keyring keys = KeysOf();
  for (size_t place = 0; place < kToken.size(); ++place) {
    for (int byte = 0; byte < 256; ++byte) {
      std::string changed(kToken);
      changed[place] = static_cast<char>(byte);
      ASSERT_EQ(keys.Verify(changed).has_value(), changed == kToken) << place << " " << byte;
    }
  }
}

TEST(Token, ASecondSpellingIsMalformed) {
  const Keyring keys = KeysOf();
  const std::string token(kToken);
  std::string standard_alphabet = token;
  std::replace(standard_alphabet.begin() + 4, standard_alphabet.end(), '-', '+');
  std::replace(standard_alphabet.begin() + 4, standard_alphabet.end(), '_', '/');
  Texts spellings = {standard_alphabet, "CF1_" + token.substr(4), token.substr(4), token + token};
  for (size_t place = 0; place <= token.size(); ++place) {
    for (const char* extra : {"=", "==", "====", " ", "\n", "\r\n", "A", "AAAA"}) {
      spellings.push_back(std::string(token).insert(place, extra));
    }
    spellings.push_back(std::string(token).insert(place, 1, '\0'));
    if (place < token.size()) spellings.push_back(token.substr(0, place));
  }
  for (const std::string& text : spellings) {
    EXPECT_EQ(CodeOf(keys.Verify(text)), "malformed") << text;
  }
}

TEST(Token, AnotherKeyIsForgedAndTheErrorIsTheSameWhateverTheFields) {
  const Keyring keys = KeysOf();
  const auto wrong_secret = keys.Verify(KeysOf(std::string(32, 'x')).Sign(ClaimsOf(Child(), 41)));
  const auto unknown_id = keys.Verify(KeysOf(kKey, 8).Sign({.cls = Class::kNetRaw, .epoch = 9}));
  ASSERT_EQ(CodeOf(wrong_secret), "forged");
  ASSERT_EQ(CodeOf(unknown_id), "forged");
  EXPECT_EQ(DetailOf(wrong_secret), DetailOf(unknown_id));
  EXPECT_TRUE(wrong_secret.error().facts.empty() && unknown_id.error().facts.empty());
}

TEST(Token, AMalformedOneIsNotRepeated) {
  const std::string token(kToken);
  for (const std::string& text : {" " + token, token + "=", token.substr(0, 131) + "="}) {
    EXPECT_EQ(DetailOf(KeysOf().Verify(text)).find(token.substr(4, 8)), std::string::npos);
  }
}

TEST(Token, TheNewestKeySignsAndOlderOnesVerify) {
  Keyring keys = KeysOf();
  keys.Add(kKeyId + 1, std::string(32, 'n'));
  const std::string token = keys.Sign(ClaimsOf(Child(), 41));
  EXPECT_EQ(CodeOf(keys.Verify(kToken)), "ok");
  EXPECT_EQ(CodeOf(keys.Verify(token)), "ok");
  EXPECT_EQ(CodeOf(KeysOf().Verify(token)), "forged");
}

TEST(Link, TellsApartScopesWhoseTextsRunTogetherAlike) {
  std::set<Digest> links;
  const std::vector<std::pair<Texts, Texts>> splits = {
      {{"/a/b"}, {}}, {{"/a", "/b"}, {}}, {{"/a"}, {"/b"}}};
  for (const auto& [allow, exclude] : splits) {
    links.insert(LinkOf({.scopes = SetOf(Class::kFsRead, allow, exclude)}, {}));
  }
  EXPECT_EQ(links.size(), splits.size());
}

TEST(CapabilityId, HasOneSpelling) {
  EXPECT_EQ(ParseCapabilityId("cap_00000000000000ab"), 0xab);
  for (const char* text : {"cap_", "cap_ab", "cap_00000000000000AB", "cap_000000000000000ab",
                           "cap_00000000000000ab ", "00000000000000ab"}) {
    EXPECT_FALSE(ParseCapabilityId(text)) << text;
  }
}

}  // namespace
}  // namespace capfence
