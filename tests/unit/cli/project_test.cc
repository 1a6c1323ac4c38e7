#include "cli/profiles/project.h"

#include <gmock/gmock.h>

#include "cli/commands/root.h"
#include "cli/profiles/built_in.h"
#include "tests/unit/policy/helpers.h"
#include "tests/unit/store/scratch.h"

namespace capfence::cli {
namespace {

using testing::HasSubstr;

TEST(Profiles, HaveAKeyForEachOptionOfRun) {
  std::set<std::string> keys = {"--no-project"};
  for (const ProfileKey& key : ProfileKeys()) {
    std::string name = fmt::format("--{}", key.name);
    std::ranges::replace(name, '_', '-');
    keys.insert(name);
  }
  std::set<std::string> options;
  for (const Option& option : RunCommand().options) options.emplace(option.name);
  EXPECT_EQ(keys, options);
}

TEST(Profiles, EachBuiltInOneParses) {
  for (const BuiltInProfile& profile : BuiltInProfiles())
    EXPECT_EQ(DetailOf(ParseProfile(profile.name, profile.text)), "no error");
}

TEST(Profiles, ReadTheSameHoweverTheyAreSaved) {
  const ProfileSettings clean = Must(ParseProfile("f", "private_net = true\nro = ['a']\ntasks = '9'"));
  for (const char* text : {"\xef\xbb\xbfprivate_net = true\r\nro = ['a']\r\ntasks = '9'\r\n",
                           "private-net = true\nro = \"a\"\ntasks = 9\nnested = false"})
    EXPECT_EQ(Must(ParseProfile("f", text)), clean) << text;
}

TEST(Profiles, AMistakeIsNamedWithItsLine) {
  for (const auto& [text, error] :
       {std::pair("\nconect = []", "f:2: a profile has no key \"conect\"; did you mean \"connect\"?"),
        {"scratch = 'yes'", "f:1: scratch is true or false"},
        {"home = ['a']", "f:1: home takes a value in quotes"},
        {"ro = ['']", "f:1: a value of ro is empty"}})
    EXPECT_THAT(DetailOf(ParseProfile("f", text)), HasSubstr(error));
}

TEST(ProjectFile, ItsPathsStartAtItsFolderAndPassNoLinkThere) {
  const ScratchDir dir;
  const std::string file = dir / "capfence.toml";
  EXPECT_EQ(Must(ParseProjectFile(file, "grant = 'fs:read=a/../b'\nexcept = ['./c', '**/.env']")),
            (ProfileSettings{{"grant", "fs:read=" + (dir / "b")}, {"except", dir / "c"}, {"except", "**/.env"}}));
  std::filesystem::create_symlink("/etc", dir / "link");
  EXPECT_THAT(DetailOf(ParseProjectFile(file, "ro = 'link/passwd'")), HasSubstr("through a symlink"));
}

}  // namespace
}  // namespace capfence::cli
