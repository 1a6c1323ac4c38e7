// What capfence-runtime makes of a command line, a config.json and podman's store.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <fstream>

#include "runtime/amendments.h"
#include "runtime/mounts.h"
#include "runtime/podman_image.h"
#include "runtime/settings.h"
#include "tests/unit/policy/helpers.h"
#include "tests/unit/store/scratch.h"

namespace capfence::runtime {
namespace {

namespace json = boost::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

CommandLine Read(Words words) {
  CommandLine line;
  Must(ReadCommandLine(std::move(words), line));
  return line;
}

void Save(const std::filesystem::path& path, std::string_view text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

TEST(RuntimeCommandLine, TheBundleIsTakenOutHoweverItIsGiven) {
  for (const Words& words : {Words{"create", "--bundle", "/b", "id"},
                             {"run", "id", "-b", "/b"},
                             {"create", "-b/b", "id"},
                             {"create", "-bundle=/b", "id"},
                             {"run", "--bundle", "/a", "--bundle=/b", "id"}}) {
    const CommandLine line = Read(words);
    EXPECT_EQ(line.verb, Verb::kCreate);
    EXPECT_EQ(line.bundle, "/b") << words[1];
    EXPECT_EQ(line.words, (Words{words[0], "id"}));
  }
}

TEST(RuntimeCommandLine, AValueIsNeitherACommandNorAnId) {
  const CommandLine line = Read({"--root", "state", "--systemd-cgroup", "--log-format=json", "exec",
                                 "--pid-file", "p", "-d", "id", "sh", "--process", "its"});
  EXPECT_EQ(line.verb, Verb::kExec);
  EXPECT_EQ(line.root + " " + line.id + " " + line.process, "state id ");
  EXPECT_TRUE(line.logs_json);
}

TEST(RuntimeCommandLine, ACommandThatMightStartAProcessUnenforcedIsRefused) {
  for (const Words& words : {Words{"restore", "id"}, {"init"}, {"create"}, {"exec", "../id"}}) {
    CommandLine line;
    EXPECT_FALSE(ReadCommandLine(words, line)) << words[0];
  }
}

TEST(Settings, TheFileMayBeWrittenAsSystemdReadsIt) {
  EXPECT_EQ(Must(ParseSettingsFile("; One\nFLAGS=--a \\\n--b\n;Two\nRUNTIME='runc'\n")),
            (launch::Variables{{"FLAGS", "--a --b"}, {"RUNTIME", "runc"}}));
  EXPECT_THAT(DetailOf(ParseSettingsFile("CAPFENCE_OCI_RUNTME=runc")), HasSubstr("is neither"));
}

TEST(Annotations, ListsTakeCommasAndSpacesAndAMisspeltNameIsAnError) {
  protocol::ContainerRequest request;
  const auto read = [&](const char* text) {
    return DetailOf(
        ReadAnnotations(json::object{{"annotations", json::parse(text)}}, "/b", request));
  };
  EXPECT_EQ(read(R"({"io.capfence.connect": " a.test:443, b.test\nc.test", "other": "x"})"),
            "no error");
  EXPECT_THAT(request.connect, ElementsAre("a.test:443", "b.test", "c.test"));
  EXPECT_THAT(read(R"({"io.capfence.groups": "a"})"), HasSubstr("there is no annotation"));
  EXPECT_THAT(read(R"({"capfence.io/group": "a"})"), HasSubstr("there is no annotation"));
  EXPECT_THAT(read(R"({"io.capfence.group": "a,b"})"), HasSubstr("takes one name"));
}

TEST(Mounts, OnlyAnEnginesOwnFileIsNoVolume) {
  const ScratchDir dir;
  const std::string engines = dir / "" + std::string(64, 'a') + "/userdata/hosts";
  for (const std::string& file : {engines, dir / "hosts", dir / "root/bin", dir / "data/file"})
    Save(file, "");
  std::filesystem::create_symlink("data", dir / "link");
  const auto bind = [](const std::string& source, const char* destination, json::array options) {
    return json::object{
        {"type", "bind"}, {"source", source}, {"destination", destination}, {"options", options}};
  };
  json::object spec = {{"root", json::object{{"path", "root"}}},
                       {"mounts", json::array{bind(engines, "/etc/hosts", {}),
                                              bind("hosts", "/etc/hosts", {"rw", "ro"}),
                                              bind("link", "/work/", {"ro", "rw"})}}};
  protocol::ContainerRequest request{std::string(64, 'a')}, another{std::string(64, 'b')};
  Must(ReadMounts(spec, dir / "", another));
  EXPECT_THAT(another.own_files, ElementsAre());
  const launch::MountList mounts = Must(ReadMounts(spec, dir / "", request));
  EXPECT_THAT(request.own_files, ElementsAre(engines));
  EXPECT_THAT(request.read_only, ElementsAre(dir / "hosts"));
  EXPECT_THAT(request.read_write, ElementsAre(dir / "data"));
  EXPECT_EQ(TextIn(spec["mounts"].at(2), "source"), dir / "data");
  EXPECT_EQ(Must(launch::HostPathOf("/work/file", mounts)), dir / "data/file");

  ListAt(spec, "mounts").push_back({{"type", "overlay"}, {"destination", "/layers"}});
  EXPECT_THAT(DetailOf(ReadMounts(spec, dir / "", request)), HasSubstr("is of type \"overlay\""));
}

TEST(Mounts, ATmpfsGetsACopyOnlyOfWhatIsTheImagesForCertain) {
  const ScratchDir dir;
  Save(dir / "root/var/tmp/file", "");
  std::filesystem::create_symlink("/var/tmp", dir / "root/link");
  const auto copies = [&](const Texts& volumes, const char* tmpfs) {
    json::object spec = {{"root", json::object{{"path", "root"}}}};
    json::array& mounts = ListAt(spec, "mounts");
    for (const std::string& destination : volumes)
      mounts.push_back({{"type", "bind"}, {"source", "."}, {"destination", destination}});
    mounts.push_back(
        {{"type", "tmpfs"}, {"destination", tmpfs}, {"options", json::array{"tmpcopyup", "rw"}}});
    protocol::ContainerRequest request;
    Must(ReadMounts(spec, dir / "", request));
    return ListIn(ListAt(spec, "mounts").back(), "options").size() == 2;
  };
  EXPECT_TRUE(copies({"/work"}, "/var/tmp"));
  EXPECT_FALSE(copies({"/work"}, "/work/keys"));
  EXPECT_FALSE(copies({"/var/tmp/work"}, "/var/tmp"));
  EXPECT_FALSE(copies({"/work"}, "/link/keys"));
  EXPECT_FALSE(copies({"/link"}, "/var/tmp"));
  EXPECT_FALSE(copies({"/work", "/work/maybe-a-link"}, "/var/tmp"));
}

TEST(Mounts, APathInsideIsThatOfTheLastMountOverIt) {
  const launch::MountList mounts = {
      {"/", "/c/root"}, {"/work/a", "/hidden"}, {"/work", "/srv/w"}, {"/tmp", ""}, {"/host", "/"}};
  for (const auto& [inside, host] : {std::pair("/work/a/b", "/srv/w/a/b"),
                                     {"/worker", "/c/root/worker"},
                                     {"/host/etc", "/etc"},
                                     {"/srv/w/x", "/srv/w/x"},
                                     {"/", "/c/root"}})
    EXPECT_EQ(Must(launch::HostPathOf(inside, mounts)), host);
  EXPECT_THAT(DetailOf(launch::HostPathOf("/tmp/x", mounts)), HasSubstr("no path on the host"));
}

TEST(Amendments, AnImagesVariableDoesNotOutliveAPlaceholder) {
  json::object process = {{"env", json::array{"KEY=a", "PATH=/bin", "KEY=b"}}};
  protocol::LaunchTicket ticket;
  ticket.trust_dir = "/run/capfence/trust/1";
  ticket.placeholders.emplace()["KEY"] = "placeholder";
  for (int time = 0; time < 2; ++time) AddEnvironment(process, ticket, "/run/capfence");
  const auto entries = json::value_to<Texts>(process["env"]);
  EXPECT_THAT(entries, ::testing::IsSupersetOf({"KEY=placeholder", "PATH=/bin:/dev/capfence/bin"}));
  EXPECT_THAT(entries, ::testing::Contains(::testing::StartsWith("KEY=")).Times(1));
}

TEST(PodmanImage, OurAnnotationIsFoundInAnyManifestAndAnySpelling) {
  const ScratchDir dir;
  const auto check = [&](const char* name, const char* text) {
    std::filesystem::remove_all(dir / "overlay-images");
    Save(dir / "overlay-images/image/" + name, text);
    return CheckImageChoosesNothing(dir / "overlay-containers/id/userdata", "/a/b/c").has_value();
  };
  Save(dir / "overlay-containers/containers.json", R"([{"id": "id", "image": "image"}])");
  EXPECT_TRUE(check("manifest", R"({"annotations": {"note": "see io.capfence.group"}})"));
  EXPECT_FALSE(check("no-manifest", "{}"));
  EXPECT_FALSE(check("manifest", R"({"annotations": {"io.capfence.group": "a"}})"));
  EXPECT_FALSE(
      check("=bWFuaWZlc3Qtc2hh", R"({"ANNOTATIONS": {"i\u006F\u002ecapfence.group": ""}})"));
}

}  // namespace
}  // namespace capfence::runtime
