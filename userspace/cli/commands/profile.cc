// capfence profile and capfence trust
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <iostream>

#include "base/inside.h"

#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/output/table.h"
#include "cli/profiles/project.h"
#include "client/call.h"
#include "policy/built_in_profiles.h"

#include "cli/profiles/review.h"
#include "protocol/policy.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

struct ProfileFlags {
  std::string name;
  bool yes = false, revoke = false;
};

// The built-in ones can be read with no daemon.
std::vector<protocol::Profile> ProfilesOfPolicy(const Context& context) {
  const auto list = Call(context.client, protocol::kListProfiles);
  if (!list)
    PrintToStderr(fmt::format("capfence: the policy's profiles are not known: {}\n",
                              Printable(list.error().detail)));
  return list ? list->profiles : std::vector<protocol::Profile>();
}

Result<Report> ListProfiles(const Context& context) {
  const std::vector<protocol::Profile> of_policy = ProfilesOfPolicy(context);
  json::array profiles;
  for (const BuiltInProfile& profile : BuiltInProfiles()) {
    if (std::ranges::count(of_policy, profile.name, &protocol::Profile::name) == 0)
      profiles.push_back(
          json::object{{"name", profile.name}, {"from", "capfence"}, {"for", profile.summary}});
  }
  for (const protocol::Profile& profile : of_policy)
    profiles.push_back(json::object{{"name", profile.name}, {"from", "policy"}});
  const json::object reply = {{"profiles", std::move(profiles)}};
  return Report{reply, ShowList(reply, "profiles", {"name", "from", "for"})};
}

Result<Report> ShowProfile(const Context& context, const ProfileFlags& flags) {
  for (const protocol::Profile& profile : ProfilesOfPolicy(context)) {
    if (profile.name != flags.name) continue;
    Table table(LongWords::kKeep);
    for (const std::string& grant : profile.grants) table.Add({"grant", grant});
    for (const auto& [key, value] : profile.settings) table.Add({key, value});
    return Report{protocol::ToJson(profile), table.Render()};
  }
  const BuiltInProfile* profile = FindBuiltInProfile(flags.name);
  if (profile == nullptr)
    return Fail(Code::kNotFound, "there is no profile {}: `capfence profile list` has them",
                Quote(flags.name));
  return Report{{{"name", profile->name}, {"text", profile->text}}, std::string(profile->text)};
}

Result<> CheckNamedProfiles(const Context& context, const ProfileSettings& settings) {
  for (const auto& [key, name] : settings) {
    if (key == "profile" && FindBuiltInProfile(name) == nullptr)
      CF_TRY(ShowProfile(context, {name}));
  }
  return {};
}

Result<> Confirm() {
  if (isatty(STDIN_FILENO) == 0)
    return Fail(Code::kBadRequest,
                "there is no terminal to ask on: read the above, and give --yes");
  PrintToStderr("Trust it? [y/N] ");
  std::string answer;
  std::getline(std::cin, answer);
  answer = boost::to_lower_copy(boost::trim_copy(answer));
  return answer == "y" || answer == "yes" ? Result<>()
                                          : Fail(Code::kForbidden, "it is not trusted");
}

// It is for the file that `run` would use here, which need not be the nearest.
Result<Report> Revoke(const std::vector<fs::path>& files) {
  fs::path revoked = files.front();
  for (const fs::path& file : files) {
    CF_ASSIGN(const std::optional<std::string> trusted, TrustedTextOf(file));
    if (!trusted) continue;
    CF_TRY(SetTrustedText(revoked = file, std::nullopt));
    break;
  }
  return Report{{{"file", Escape(revoked.native())}, {"trusted", false}},
                fmt::format("{} is not trusted.\n", Printable(revoked.native()))};
}

Result<Report> Trust(const Context& context, const ProfileFlags& flags) {
  if (IsInSandbox())
    return Fail(Code::kForbidden, "a project is trusted only from outside any sandbox");
  const std::vector<fs::path> files = FindProjectFiles();
  if (files.empty())
    return Fail(Code::kNotFound, "there is no capfence.toml in this folder or above it");
  if (flags.revoke) return Revoke(files);
  const fs::path& file = files.front();
  const std::string shown = Printable(file.native());
  CF_ASSIGN(const std::optional<std::string> trusted, TrustedTextOf(file));
  CF_ASSIGN(const std::string text, ReadProjectFile(file));
  CF_ASSIGN(const ProfileSettings settings, ParseProjectFile(file, text));
  CF_TRY(CheckNamedProfiles(context, settings));
  const std::string review = Review(file, text, settings);
  context.as_json ? PrintToStderr(review) : void(std::ignore = Print(review));
  if (!flags.yes && trusted != text) CF_TRY(Confirm());
  CF_TRY(SetTrustedText(file, text));
  return Report{{{"file", Escape(file.native())}, {"trusted", true}, {"text", text}},
                fmt::format("{} is trusted, until it changes.\n", shown)};
}

}  // namespace

Command ProfileCommand() {
  const auto flags = std::make_shared<ProfileFlags>();
  std::vector<Command> commands = {
      {"list", "List the profiles that --profile takes", "", ListProfiles},
      {"show",
       "Print what a profile grants",
       "claude-code",
       Bind(ShowProfile, flags),
       {{"NAME", &flags->name}}},
  };
  return {.name = "profile",
          .summary = "List and show profiles",
          .example = "show claude-code",
          .subcommands = std::move(commands)};
}

Command TrustCommand() {
  const auto flags = std::make_shared<ProfileFlags>();
  return {.name = "trust",
          .summary = "Show this project's capfence.toml, and let `run` use it",
          .run = Bind(Trust, flags),
          .options = {{"--yes", "", &flags->yes, "Don't ask first"},
                      {"--revoke", "", &flags->revoke, "Stop using it"}}};
}

}  // namespace capfence::cli
