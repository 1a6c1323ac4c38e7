// Runs the commands with which docs/guides/containers.md starts, under the default policy.
#include <boost/algorithm/string/replace.hpp>

#include "tests/guest/broker/name_server.h"
#include "tests/guest/containers/bundle.h"
#include "tests/guest/containers/engines.h"

namespace capfence::test {
namespace {

struct Step {
  std::string command, output;
};

std::vector<Step> StepsOfGuide() {
  std::string guide = Checked(ReadFile(CAPFENCE_TESTS_DIR "/../docs/guides/containers.md"));
  boost::replace_all(guide, "\\\n", "");
  const size_t start = guide.find("\n$ ") + 1;
  std::vector<Step> steps;
  for (const std::string& line : Lines(guide.substr(start, guide.find("```", start) - start))) {
    line.starts_with("$ ") ? steps.emplace_back().command = line.substr(2)
                           : steps.back().output += line + "\n";
  }
  return steps;
}

TEST(ContainerGuide, FiveCommandsLeadFromPodmanRunToARevokedConnection) {
  SetUpNames();
  const NameServer name_server;
  const std::string pages = MakeTemporaryDirectory();
  const std::vector<Step> steps = StepsOfGuide();
  ASSERT_EQ(steps.size(), 5);
  WriteFile(pages + "/index.html", steps[1].output);
  const Process site({"busybox", "httpd", "-f", "-p", kPublicAddress + ":80", "-h", pages});
  Daemon capfenced;
  ConfigureRuntime(capfenced, "crun");
  StartPodman();

  std::string box;
  const auto run = [&](const std::string& command) {
    const Finished finished =
        Process(Script(fmt::format("sudo() {{ \"$@\"; }}; PATH+=:/usr/sbin; export "
                                   "CAPFENCE_RUN_DIR={}/run; box={}\n{}",
                                   capfenced.directory(), box, command)))
            .Wait();
    return finished.out + finished.err;
  };
  box = run(steps[0].command + "; printf %s $box");
  EXPECT_EQ(run(steps[1].command), steps[1].output);
  const std::string listed = run(steps[2].command);
  ASSERT_THAT(listed, HasSubstr(box));
  const auto id_in = [](const std::string& line) { return line.substr(0, line.find(' ')); };
  EXPECT_THAT(run(boost::replace_all_copy(steps[3].command, id_in(steps[2].output), id_in(listed))),
              HasSubstr("Revoked"));
  EXPECT_EQ(run(steps[4].command), steps[4].output);
  EXPECT_THAT(TakeDenials(capfenced),
              ::testing::Contains(::testing::StartsWith("EACCES revoked net:connect example.com")));
  capfenced.DestroyAll();
}

}  // namespace
}  // namespace capfence::test
