// What a record looks like in the file, on a terminal, in each sink and as OCSF.
#include <rapidcheck.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fstream>

#include "audit/forwarder.h"
#include "audit/wording.h"
#include "base/text.h"
#include "tests/unit/audit/fixture.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

json::object Record(std::string_view event, const json::object& fields) {
  json::object record = NewRecord(31, 0, event, 9);
  record["time"] = "2026-03-02T10:15:04.120331Z";
  for (const auto& field : fields) record[field.key()] = field.value();
  return record;
}

json::object Denial(std::string_view cls, std::string_view object) {
  return Record("denied", {{"sandbox", "child"},
                           {"sandbox_id", 2},
                           {"group", "default"},
                           {"pid", 412},
                           {"comm", "curl"},
                           {"class", cls},
                           {"object", object},
                           {"errno", "EPERM"},
                           {"reason", "no_capability"},
                           {"epoch", 42}});
}

// What follows `start` in `text`, up to the next double quote.
std::string QuotedAfter(const std::string& text, std::string_view start) {
  const size_t first = text.find(start) + start.size();
  return text.substr(first, text.find('"', first) - first);
}

TEST(Forms, AnyNameStaysTextAndCanBeRecovered) {
  const auto piece =
      rc::gen::oneOf(rc::gen::arbitrary<std::string>(),
                     rc::gen::elementOf(Texts{"\n", "\"", "'", "\\", "\\x41", "\\x4", "\x1b[2J",
                                              "\x7f", "\xc2\x9b", "\xe2\x80\xa8", "\xc3\xa9",
                                              "\xf0\x9f\x98\x80", " res=success"}));
  EXPECT_TRUE(rc::check([&] {
    std::string name = "/ ";
    for (const std::string& part : *rc::gen::resize(8, rc::gen::container<Texts>(piece))) {
      name += part;
    }
    const json::object record = Denial("fs:read", Escape(name));
    const std::string message = LinuxAuditMessage(record);
    Texts forms = JournalFields(record);
    forms.insert(forms.end(),
                 {InertJson(record), InertJson(ToOcsf(record, "host")), TextLine(record), message});
    for (const std::string& form : forms) RC_ASSERT(Printable(form) == form);

    RC_ASSERT(TextIn(json::parse(InertJson(record)).as_object(), "object") == Escape(name));
    RC_ASSERT(Unescape(QuotedAfter(TextLine(record), " object=\"")) == name);
    RC_ASSERT(Unescape(QuotedAfter(message, " cf_object=\"")) == name);
    RC_ASSERT(message.find("res=") == std::string::npos);
    RC_ASSERT(message.find('\'') == std::string::npos);
  }));
}

TEST(Forms, AFieldThatIsNotUtf8StillGivesJson) {
  EXPECT_EQ(InertJson({{"a", "\xff\xe2\x80"}, {"b", "\xc3\xa9\xc2\x9b"}}),
            "{\"a\":\"\\\\xff\\\\xe2\\\\x80\",\"b\":\"\xc3\xa9\\u009b\"}");
}

TEST(Forms, TextLeavesOutTheChainAndEmptyLists) {
  const json::object fields = {
      {"scopes", json::array{"/a", "/b"}}, {"except", json::array()}, {"hash", "00"}};
  EXPECT_EQ(TextLine(Record("mint", fields)),
            R"(31 2026-03-02T10:15:04.120331Z mint fence=9 scopes="/a, /b")");
}

TEST(Forms, LongListsFitWhatEachSinkTakesAndSaySo) {
  const json::array names(4000, "a-sandbox");
  const json::object roll = Record(
      "apply",
      {{"sandboxes", names}, {"groups", names}, {"learning_sandboxes", names}, {"epoch", 2}});
  const Texts fields = JournalFields(roll);
  EXPECT_LT(fields.size(), 1000);
  EXPECT_THAT(fields, Contains("CAPFENCE_TRUNCATED=groups"));
  EXPECT_THAT(fields, Contains("CAPFENCE_EPOCH=2"));
  const std::string message = LinuxAuditMessage(roll);
  EXPECT_LE(message.size(), 7000);
  EXPECT_TRUE(
      message.ends_with(R"(" cf_epoch=2 cf_truncated="sandboxes,groups,learning_sandboxes")"));
}

TEST(Forms, NoFieldOfLinuxAuditLooksLikeTheResult) {
  const std::string message = LinuxAuditMessage(Record("mint", {{"expires", "soon"}}));
  EXPECT_THAT(message, HasSubstr(R"( cf_expiry="soon")"));
  EXPECT_THAT(message, Not(HasSubstr("res=")));
}

TEST(Ocsf, ADenialHasWhatEveryEventNeeds) {
  const json::value event = ToOcsf(Denial("net:connect", "[::1]:80"), "host");
  const json::object expected = {
      {"/category_uid", 4},          {"/class_uid", 4001},
      {"/activity_id", 1},           {"/time", 1772446504120},
      {"/severity_id", 2},           {"/status_id", 2},
      {"/status_code", "EPERM"},     {"/action_id", 2},
      {"/disposition_id", 2},        {"/dst_endpoint/ip", "::1"},
      {"/dst_endpoint/port", 80},    {"/actor/process/pid", 412},
      {"/device/hostname", "host"},  {"/metadata/version", "1.5.0"},
      {"/metadata/sequence", 31},    {"/metadata/product/name", "capfence"},
      {"/unmapped/sandbox", "child"}};
  for (const auto& field : expected) {
    EXPECT_EQ(event.at_pointer(field.key()), field.value()) << field.key();
  }
}

TEST(Ocsf, EachKindOfRecordHasItsTypeAndItsSubject) {
  const std::vector<std::tuple<json::object, int, std::string, std::string>> cases = {
      {Denial("fs:read", "/a/b"), 100102, "/file/name", "b"},
      {Denial("fs:write", "/"), 100103, "/file/name", "/"},
      {Denial("fs:exec", "/a/b"), 100199, "/file/path", "/a/b"},
      {Denial("net:bind", "10.0.0.1:80"), 400107, "/dst_endpoint/ip", "10.0.0.1"},
      {Denial("net:connect", "a.example:80"), 400101, "/dst_endpoint/hostname", "a.example"},
      {Denial("unix:connect", "@a:80"), 400101, "/dst_endpoint/name", "@a:80"},
      {Denial("syscall", "chroot"), 100304, "/kernel/type", "System Call"},
      {Denial("isolation", "bpf"), 100304, "/kernel/name", "bpf"},
      {Record("waived", {{"class", "fs:read"}, {"object", "/a"}}), 100102, "/file/path", "/a"},
      {Record("apply", {{"epoch", 42}}), 300401, "/entity/name", "42"},
      {Record("suspend", {{"sandboxes", json::array{"a", "b"}}}), 300412, "/entity/name", "a, b"},
      {Record("revoke", {{"capability", "cap_1"}}), 300404, "/entity/name", "cap_1"},
      {Record("delegation_refused", {{"code", "forged"}}), 300499, "/status_code", "forged"},
      {Record("start", {{"daemon_version", "1.2"}}), 600203, "/app/version", "1.2"},
      {Record("gap", {}), 99, "/activity_name", "gap"},
  };
  for (const auto& [record, type, pointer, text] : cases) {
    const json::value event = ToOcsf(record, "host");
    EXPECT_EQ(event.at("type_uid"), type) << event;
    EXPECT_EQ(event.at_pointer(pointer), json::value(text)) << event;
  }
  EXPECT_EQ(ToOcsf(Record("waived", {}), "host").at("action_id"), 1);
}

// The guest's tests hold the daemon's own records against it.
struct Schema : LogTest {
  bool Accepts(const json::value& record) const {
    const std::string file = dir / "record.json";
    std::ofstream(file) << json::serialize(record);
    const std::string command = fmt::format("/usr/bin/python3 -m jsonschema -i '{}' '{}' 2>'{}'",
                                            file, CAPFENCE_AUDIT_SCHEMA, dir / "errors");
    return std::system(command.c_str()) == 0;
  }
};

TEST_F(Schema, RefusesARecordWithAFieldTooFewOrTooManyOrOfTheWrongKind) {
  Head head;
  const json::object good = json::parse(Seal(Denial("fs:read", "/a"), head)).as_object();
  ASSERT_TRUE(Accepts(good)) << Must(ReadFile(dir / "errors"));
  for (const char* key : {"object", "hash"}) {
    json::object record = good;
    record.erase(key);
    EXPECT_FALSE(Accepts(record)) << key;
  }
  for (const auto& field : json::object{{"pid", "412"}, {"reason", "revoked"}, {"other", 1}}) {
    json::object record = good;
    record[field.key()] = field.value();
    EXPECT_FALSE(Accepts(record)) << field.key();
  }
}

}  // namespace
}  // namespace capfence::audit
