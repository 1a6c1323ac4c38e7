// What a developer does all day, with the fewest options that should do.
#include "tests/guest/broker/client.h"
#include "tests/guest/users/fixture.h"

namespace capfence::test {
namespace {

using Everyday = UserTest;

TEST_F(Everyday, GitKnowsTheUserAlsoInAWorktreeAndInASubAgent) {
  EXPECT_EQ(
      alice.Transcript(R"sh(set -e
    printf '[user]\nname = Alice "A"\nemail = a@example.test\n[github]\ntoken = made-up\n' >.gitconfig
    git init -q main; cd main
    capfence run --rw . --scratch -- git commit -q --allow-empty -m one
    git worktree add -q ../branch; cd ../branch; touch file
    capfence run --rw . --home work -- bash -ec '
      git add file; git commit -qm two; ! git config github.token
      capfence run --rw . --scratch -- git commit -q --allow-empty -m three
      ! touch ../main/.git/hooks/pre-commit ../main/file'
    git log --format='%s %an %ae')sh"),
      "touch: cannot touch '../main/.git/hooks/pre-commit': Operation not permitted\n"
      "touch: cannot touch '../main/file': Operation not permitted\n"
      "three Alice A a@example.test\ntwo Alice A a@example.test\none Alice A a@example.test\n");
}

TEST_F(Everyday, AHomeLastsAndIsNoOtherSandboxs) {
  EXPECT_EQ(alice.Transcript(R"sh(
    capfence run --home one -- bash -c 'echo login >~/kept; echo gone >$TMPDIR/file'
    capfence run --home one -- bash -c 'cat ~/kept; ls $TMPDIR'
    capfence run --home two -- bash -c 'ls ~; cat ~/../one/kept 2>&1 | grep -o "not permitted"'
    capfence run --rw ~ -- bash -c 'touch .local/share/capfence/homes/one/kept 2>&1 | grep -o "not permitted"')sh"),
            "login\nnot permitted\nnot permitted\n");
}

TEST_F(Everyday, AHomeKeepsALinkOnlyWhileSomeSandboxHasItsGrant) {
  EXPECT_EQ(alice.Transcript(
                R"sh(mkdir tool; capfence sandbox create first --home one --ro tool >/dev/null
    scratch=$(capfence exec first -- printenv TMPDIR); capfence run --home one -- bash -c 'ls ~'
    capfence sandbox destroy first >/dev/null; while [ -e $scratch ]; do sleep 0.1; done
    capfence run --home one -- bash -c 'echo then $(ls ~)')sh"),
            "tool\nthen\n");
}

TEST_F(Everyday, AToolInTheRealHomeFindsItself) {
  EXPECT_EQ(alice.Transcript(R"sh(
    mkdir -p .pyenv/shims .cargo/bin; echo 3.99 >.pyenv/version; echo made-up >.cargo/credentials.toml
    printf '#!/bin/sh\ncat "$HOME/.pyenv/version"; ls -A "$HOME/.cargo"' >.pyenv/shims/tool; chmod +x .pyenv/shims/tool
    PATH=~/.pyenv/shims:$PATH capfence run --ro ~/.pyenv --ro ~/.cargo/bin --scratch -- tool)sh"),
            "3.99\nbin\n");
}

TEST_F(Everyday, OneFileIsSavedThroughItsSiblingsAndNoOtherIsShown) {
  EXPECT_EQ(
      alice.Transcript(R"sh(echo one >.tool.json; echo hidden | tee .tool.json.bak >other
    capfence run --rw ~/.tool.json -- bash -ec '
      mkdir .tool.json.lock; echo two >.tool.json.tmp.$$; mv .tool.json.tmp.$$ .tool.json; rmdir .tool.json.lock
      sed -i s/two/three/ .tool.json; cat .tool.json .tool.json.bak other')sh"),
      "three\ncat: .tool.json.bak: Operation not permitted\ncat: other: Operation not permitted\n");
}

// The daemon follows links for root, as it does under sudo.
TEST_F(Everyday, NeitherALinkNorAFullFileIsTakenForALock) {
  ASSERT_EQ(alice.Transcript(
                "mkdir docs; echo text | tee one two two.lock >docs/page; ln -s docs one.lock"),
            "");
  for (const auto& [file, other] : {std::pair("/one", "/docs/page"), {"/two", "/two.lock"}}) {
    const Finished finished = capfenced.Cli({"run", "--rw", alice.home() + file, "--", "cat",
                                             alice.home() + file, alice.home() + other});
    EXPECT_EQ(finished.out, "text\n");
    EXPECT_THAT(finished.err, HasSubstr("Operation not permitted"));
  }
  const std::string link = alice.home() + "/one.lock";
  capfenced.Create("exact", {{"read_only", List({link})}, {"exact_paths", List({link})}});
  EXPECT_EQ(capfenced.Cli({"check", "exact", "fs:read", alice.home() + "/docs/page"}).status, 1);
}

TEST_F(Everyday, TheCertificatesOfArchAndOpenSuseAreInBase) {
  for (const std::string folder : {"/etc/ca-certificates/extracted", "/var/lib/ca-certificates"}) {
    std::filesystem::create_directories(folder);
    WriteFile(folder + "/made-up.pem", "public");
    EXPECT_EQ(alice.Transcript("capfence run -- cat " + folder + "/made-up.pem"), "public");
  }
}

TEST_F(Everyday, SshReadsItsSettings) {
  EXPECT_EQ(alice.Transcript(
                "capfence run --scratch -- ssh -TG example.test | grep -c '^hashknownhosts yes'"),
            "1\n");
}

TEST_F(Everyday, WhyOutlivesTheRunAndTheNoiseOfPs) {
  ASSERT_EQ(alice.Run("touch file; capfence run --name gone -- bash -c 'cat file; ps aux'").status,
            0);
  Await("the sandbox to end",
        [&] { return capfenced.Get(RouteOf("gone@alice")).Code() == "not_found"; });
  const std::vector<Json> denials =
      Json::Parse(alice.Run("capfence why gone --json").out).Objects("denials");
  ASSERT_LE(denials.size(), 5);
  EXPECT_EQ(denials.back().Text("flags"), "--grant fs:read=/home/alice/file");
  EXPECT_EQ(std::ranges::count_if(
                denials, [](const Json& one) { return one.Text("reason") == "isolation"; }),
            1);
}

TEST_F(Everyday, WhySuggestsTheLeastThatWorksAndNothingSecretOrHidden) {
  const auto latest = [&](const std::string& script) {
    return Json::Parse(alice.Run("(" + script + ") >&2; capfence why --json").out)
        .Objects("denials")
        .at(0);
  };
  const Json hidden = latest(
      "mkdir work; touch work/.env; capfence run --rw work --except work/.env -- cat work/.env");
  EXPECT_THAT(hidden.Text("explanation"), HasSubstr("on purpose"));
  const Json key = latest(R"(mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
    capfence run -- ssh-keygen -Y sign -n git -f ~/.ssh/id_ed25519 </dev/null)");
  EXPECT_THAT(key.Text("explanation"), HasSubstr("ssh-agent"));
  const Json start_up = latest("capfence run -- bash -c 'echo >>.bashrc'");
  EXPECT_THAT(start_up.Text("explanation"), HasSubstr("would run"));
  const Json of_child =
      latest("capfence run --rw work --except work/.env -- capfence run -- cat work/.env");
  EXPECT_THAT(of_child.Text("explanation"), HasSubstr("on purpose"));
  for (const Json& denial : {hidden, key, start_up, of_child}) {
    for (const char* advice : {"flags", "command", "ask"})
      EXPECT_TRUE(denial[advice].is_null()) << denial;
  }

  const std::string serve =
      R"( -- perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1") or die;
    IO::Socket::INET->new("127.0.0.1:" . $s->sockport) or die; print "served"')";
  const std::string flags = latest("capfence run" + serve).Text("flags");
  EXPECT_EQ(alice.Transcript("capfence run " + flags + serve), "served") << flags;
}

TEST_F(Everyday, LearnWritesNamesAndAProjectsFileThatThenWorks) {
  SetUpNames();
  const Address site(kPublicAddress, FreshPort());
  ASSERT_EQ(alice.Transcript("mkdir project docs; echo text >docs/page"), "");
  const Process server({"busybox", "httpd", "-f", "-p", site.Text(), "-h", alice.home() + "/docs"});
  Await("the server", [&] { return Fd(static_cast<int>(Dial(SOCK_STREAM, site))).get() >= 0; });
  const std::string work = fmt::format(
      " -- bash -c 'curl -sS --noproxy \\* http://example.test:{}/page >out; cat out ~/docs/page'",
      site.port());
  const Finished learned = alice.Run("cd project; capfence learn --output capfence.toml" + work);
  ASSERT_EQ(learned.out, "text\ntext\n") << learned.err;
  const std::string text = alice.Transcript("cat project/capfence.toml");
  EXPECT_THAT(text, HasSubstr(fmt::format("\"example.test:{}\"", site.port())));
  EXPECT_THAT(text, HasSubstr("\"~/docs/page\""));
  EXPECT_THAT(text, Not(HasSubstr(kPublicAddress)));
  EXPECT_EQ(
      alice.Transcript("cd project; rm out; capfence trust --yes >/dev/null; capfence run" + work),
      "text\ntext\n")
      << text;
}

}  // namespace
}  // namespace capfence::test
