#include "cli/profiles/project.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "base/paths.h"
#include "cli/commands/root.h"
#include "cli/flags/env.h"
#include "cli/profiles/project_text.h"
#include "cli/profiles/review.h"
#include "policy/built_in_profiles.h"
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
  const ProfileSettings clean =
      Must(ParseProfile("f", "private_net = true\nro = ['a']\ntasks = '9'"));
  for (const char* text : {"\xef\xbb\xbfprivate_net = true\r\nro = ['a']\r\ntasks = '9'\r\n",
                           "private-net = true\nro = \"a\"\ntasks = 9\nnested = false"})
    EXPECT_EQ(Must(ParseProfile("f", text)), clean) << text;
}

TEST(Profiles, AMistakeIsNamedWithItsLine) {
  for (const auto& [text, error] :
       {std::pair("\nconect = []",
                  "f:2: a profile has no key \"conect\"; did you mean \"connect\"?"),
        {"scratch = 'yes'", "f:1: scratch is true or false"},
        {"home = ['a']", "f:1: home takes a value in quotes"},
        {"ro = ['']", "f:1: a value of ro is empty"}})
    EXPECT_THAT(DetailOf(ParseProfile("f", text)), HasSubstr(error));
}

TEST(ProjectFile, ItsPathsStartAtItsFolderAndPassNoLinkThere) {
  const ScratchDir dir;
  const std::string file = dir / "capfence.toml";
  EXPECT_EQ(
      Must(ParseProjectFile(file, "grant = 'fs:read=a/../b'\nexcept = ['./c', '**/.env']")),
      (ProfileSettings{
          {"grant", "fs:read=" + (dir / "b")}, {"except", dir / "c"}, {"except", "**/.env"}}));
  std::filesystem::create_symlink("/etc", dir / "link");
  EXPECT_THAT(DetailOf(ParseProjectFile(file, "ro = 'link/passwd'")),
              HasSubstr("through a symlink"));
}

TEST(ProjectFile, ABadValueIsNamedBeforeItIsTrusted) {
  for (const std::string key : {"connect", "http", "grant", "publish", "ttl", "memory", "cpus"})
    EXPECT_THAT(DetailOf(ParseProjectFile("/f", key + " = 'not this'")),
                testing::StartsWith("/f: in " + key));
}

TEST(ProjectFile, ALinkThatTurnsUpAfterTheCheckIsNotFollowed) {
  const ScratchDir dir;
  const std::string link = dir / "link";
  Must(ReplaceFile(dir / "target", "KEY=value", 0600));
  std::filesystem::create_symlink(dir / "target", link);
  EXPECT_EQ(Must(ExceptIn({dir / "other"}, FollowLink)(link)), dir / "target");
  EXPECT_EQ(Must(ExceptIn({link + "/beneath"}, FollowLink)(link)), link);
  EXPECT_EQ(Must(ReadVariables({link}, {}, {})).size(), 1);
  EXPECT_THAT(DetailOf(ReadVariables({link}, {}, {link})), HasSubstr("symbolic links"));
}

TEST(ProjectFile, ItsReviewEndsWithTheWorst) {
  const std::string file = "/srv/u/app/capfence.toml";
  for (const auto& [line, note] :
       {std::pair("ro = ['/home/u/.s*', '/opt', 'src']", "MAY HOLD KEYS"),
        {"ro = ['/home/u/.m2', '/opt']", "MAY HOLD KEYS"},
        {"ro = ['/var/home/u', '/opt']", "MAY HOLD KEYS"},
        {"ro = ['/srv/u/a*', '/opt']", "MAY HOLD KEYS"},
        {"ro = ['/home/u/.tool.json*', 'src']", "outside the project"},
        {"rw = ['.git/hooks', '.']", "such as git's hooks"},
        {"grant = 'fs:write=.'\nro = 'src'", "such as git's hooks"},
        {"profile = 'codex'\nrw = '.'", "the home codex and any login there"}}) {
    EXPECT_THAT(Review(file, line, Must(ParseProjectFile(file, line))),
                testing::EndsWith(fmt::format("{}\n", note)));
  }
}

TEST(ProjectFile, OneThatIsLearnedGrantsNoKey) {
  const std::vector<Grant> used = {{Class::kFsRead, PathScope{"/home/u/.npmrc"}},
                                   {Class::kFsRead, PathScope{"/home/u/app/src"}},
                                   {Class::kFsWrite, PathScope{"/home/u"}}};
  const std::string text =
      ProjectText({{"env", "KEY=dummy"}, {"env", "LANG"}}, used, "/home/u/app", "/home/u");
  EXPECT_THAT(
      Must(ParseProfile("f", text)),
      testing::UnorderedElementsAre(ProfileSetting{"ro", "./src"}, ProfileSetting{"env", "LANG"}));
  EXPECT_THAT(text, HasSubstr("#   ro = \"~/.npmrc\"\n"));
  EXPECT_THAT(text, testing::Not(HasSubstr("dummy")));
}

}  // namespace
}  // namespace capfence::cli
