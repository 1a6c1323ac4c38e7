// Ordinary programs under `capfence run --rw DIR --scratch`, and `capfence check`.
#include <fcntl.h>
#include <gmock/gmock-more-matchers.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "tests/guest/harness/fixture.h"
#include "tests/guest/harness/terminal.h"

namespace capfence::test {
namespace {

using ::testing::IsEmpty;
using ::testing::IsSubsetOf;
using ::testing::StartsWith;

constexpr uid_t kNobody = 65534;

std::string MakeDirectoryForNobody() {
  std::string path = MakeTemporaryDirectory();
  Checked(chown(path.c_str(), kNobody, kNobody), "give away " + path);
  return path;
}

class Programs : public GuestTest {
 protected:
  // The guest's /etc starts as a copy of the host's, with its name servers and without our name.
  static void SetUpTestSuite() {
    std::filesystem::remove("/etc/resolv.conf");
    WriteFile("/etc/resolv.conf", "nameserver 127.0.0.53\n");
    std::filesystem::remove("/etc/hosts");
    WriteFile("/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 " + OutputOf({"uname", "-n"}));
  }

  // The script runs in `work`, as nobody, and stops at the first command that fails.
  Strings RunOfScript(const std::string& script, const Strings& options = {}) const {
    return RunOf(Concat({"--rw", work, "--scratch", "--user", "nobody"}, options),
                 {"/usr/bin/env", "-C", work, "PATH=/usr/bin", "SHELL=/bin/bash", "bash", "-e",
                  "-o", "pipefail", "-c", script});
  }

  std::string Succeed(const std::string& script, const Strings& options = {}) {
    const Finished finished = capfenced.Cli(RunOfScript(script, options));
    EXPECT_EQ(finished.status, 0) << finished.out << finished.err;
    return finished.out;
  }

  // As "CLASS OBJECT", and then the reason unless that is no_capability.
  std::set<std::string> Denials() {
    std::set<std::string> denials;
    for (const Json& record : capfenced.TakeRecords("denied")) {
      const std::string reason = record.Text("reason");
      denials.insert(record.Text("class") + " " + record.Text("object") +
                     (reason == "no_capability" ? "" : " " + reason));
    }
    return denials;
  }

  // A denial that a case has not taken is a surprise.
  void TearDown() override {
    EXPECT_THAT(Denials(), IsEmpty());
    GuestTest::TearDown();
  }

  const std::string work = MakeDirectoryForNobody();
};

TEST_F(Programs, GitCommitsCollectsAndSharesARepositoryWithAWorktree) {
  const std::string tree = MakeDirectoryForNobody();
  const std::string commit = "git -c user.name=A -c user.email=a@example.org commit -q";
  Succeed("git init -q -b main; echo one >file; git add file;" + commit + " -m one; git gc -q");
  EXPECT_EQ(Succeed(fmt::format(R"(git worktree add -q -b side {0}
                                   (cd {0}; echo two >>file; {1} -am two)
                                   git log --format=%s side)",
                                tree, commit),
                    {"--rw", tree}),
            "two\none\n");
}

TEST_F(Programs, MakeBuildsAProgramThatThenRuns) {
  WriteFile(work + "/hello.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n");
  WriteFile(work + "/Makefile", "CC = gcc\nhello: hello.o\n");
  EXPECT_EQ(Succeed("make -s -j2; ./hello"), "built\n");
}

// The system's pip is compiled already. A copy in the venv would take minutes under emulation.
TEST_F(Programs, PipInstallsAWheelIntoAVenv) {
  WriteFile(work + "/build.py", R"(
import venv, zipfile
venv.create("venv", system_site_packages=True, symlinks=True)
with zipfile.ZipFile("tiny-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "def main(): print('installed')\n")
    for name, text in {
        "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
        "RECORD": "",
    }.items():
        wheel.writestr("tiny-1.dist-info/" + name, text)
)");
  EXPECT_EQ(Succeed(R"(python3 build.py
                       venv/bin/python -B -m pip install -q --no-index ./tiny-*.whl
                       venv/bin/tiny)"),
            "installed\n");
  // pip.conf can hold a password. pip lists /etc to guess the distribution, for its user agent.
  EXPECT_THAT(Denials(), IsSubsetOf({"fs:read /etc/pip.conf", "fs:read /etc"}));
}

TEST_F(Programs, PythonRunsAsyncioAndMultiprocessing) {
  WriteFile(work + "/main.py", R"(
import multiprocessing, os

async def converse():
    async def answer(reader, writer):
        writer.write(await reader.readline())
    path = os.environ["TMPDIR"] + "/socket"
    await asyncio.start_unix_server(answer, path)
    reader, writer = await asyncio.open_unix_connection(path)
    child = await asyncio.create_subprocess_exec("echo", "asyncio", stdout=asyncio.subprocess.PIPE)
    writer.write((await child.communicate())[0])
    print((await reader.readline()).decode(), end="", flush=True)

def report(queue, shared, method):
    shared.value = 7
    queue.put(method)

if __name__ == "__main__":
    import asyncio
    asyncio.run(converse())
    for method in "fork", "forkserver":
        context = multiprocessing.get_context(method)
        queue, shared = context.SimpleQueue(), context.Value("i")
        child = context.Process(target=report, args=(queue, shared, method))
        child.start()
        child.join()
        assert child.exitcode == 0
        print(queue.get(), shared.value, flush=True)
)");
  // cat waits for Python's helper processes, which outlive it.
  EXPECT_EQ(Succeed("python3 main.py 2>&1 | cat"), "asyncio\nfork 7\nforkserver 7\n");
}

TEST_F(Programs, NpmInstallsALocalTarball) {
  EXPECT_EQ(Succeed(R"(mkdir package app
                       echo '{"name": "tiny", "version": "1.0.0", "bin": "run"}' >package/package.json
                       printf '#!/bin/sh\necho installed\n' >package/run
                       tar czf tiny.tgz package
                       cd app; echo '{}' >package.json
                       npm install --offline --no-audit --no-fund --no-update-notifier ../tiny.tgz >&2
                       node_modules/.bin/tiny)"),
            "installed\n");
  // It can hold the token of a registry.
  EXPECT_THAT(Denials(), IsSubsetOf({"fs:read /etc/npmrc"}));
}

TEST_F(Programs, TarAndCpKeepModesLinksAndTimes) {
  const std::string listing = "750 2 1000 regular file\n777 1 1000 symbolic link\n";
  EXPECT_EQ(Succeed(R"(mkdir -p tree/sub unpacked; echo data >tree/sub/file; chmod 750 tree/sub/file
                       ln tree/sub/file tree/hard; ln -s sub/file tree/soft; mkfifo tree/fifo
                       touch -h -d @1000 tree/hard tree/soft
                       cp -a tree copy 2>&1
                       tar c tree | tar xp -C unpacked 2>&1
                       stat -c '%a %h %Y %F' {copy,unpacked/tree}/{hard,soft})"),
            listing + listing);
}

TEST_F(Programs, SqliteSharesAWriteAheadLogBetweenProcesses) {
  WriteFile(work + "/other.sql", "insert into t values (2);");
  WriteFile(work + "/main.sql", R"(pragma journal_mode = wal;
create table t(n);
insert into t values (1);
.system sqlite3 db <other.sql
vacuum;
select sum(n) from t;
)");
  EXPECT_EQ(Succeed("sqlite3 -bail db <main.sql"), "wal\n3\n");
}

// The script waits for the server, whose last steps would be denied once the sandbox had ended.
TEST_F(Programs, TmuxRunsACommandInAPane) {
  EXPECT_THAT(Succeed(R"(mkfifo done
                         server=$(tmux new -dPF '#{pid}' 'read -r word; echo $word $(tty) >done')
                         tmux send-keys typed Enter
                         cat done
                         tail --pid=$server -s 0.1 -f /dev/null)"),
              StartsWith("typed /dev/pts/"));
}

TEST_F(Programs, TheShellsIdiomsWork) {
  const Finished finished = capfenced.Cli(RunOfScript(R"(
      echo lost >/dev/null
      echo complaint >/dev/stderr
      cat <(echo substituted)
      wc -c <<<$(head -c 100000 /dev/zero | tr '\0' x)
      echo piped | cat /dev/stdin
      (sh -c 'head -n 1 /proc/self/status; true'; true)
      script -qec 'test -t 0 && echo own terminal >/dev/tty' /dev/null </dev/null)"));
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.err, "complaint\n");
  EXPECT_EQ(finished.out, "substituted\n100001\npiped\nName:\thead\nown terminal\r\n");
}

TEST_F(Programs, TheCallerMayRedirectOutputOutsideEveryGrant) {
  const std::string log = MakeDirectoryForNobody() + "/log";
  WriteFile(log, "");
  Checked(chown(log.c_str(), kNobody, kNobody), "give away " + log);
  const Strings run = RunOfScript(
      fmt::format("echo one; echo two >>/dev/stdout; ! (echo three >>{}) 2>/dev/null", log));
  const Finished finished = Process(capfenced.CliInShell(R"(exec "$@" >>)" + log, run)).Wait();
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_EQ(Checked(ReadFile(log)), "one\ntwo\n");
  EXPECT_EQ(Denials(), std::set({"fs:write " + log}));
}

TEST_F(Programs, AnInteractiveShellHasJobControl) {
  Terminal terminal;
  Process shell(capfenced.CliInShell(R"(exec setsid --ctty "$@" <&3 >&3 2>&3)",
                                     RunOfScript("PS1='prompt> ' exec bash --norc -i")),
                {.fds = {terminal.slave()}});
  // What is awaited never appears in what is typed, which the terminal echoes.
  const std::string job = "sh -c 'echo job $((6 * 7)); exec sed -u s/ping/pong/'\n";
  const auto type = [&](std::string_view keys, std::string_view answer) {
    terminal.Type(keys);
    return terminal.ReadUntil(answer);
  };
  EXPECT_THAT(terminal.ReadUntil("prompt> "), Not(HasSubstr("job control")));
  type(job, "job 42");
  EXPECT_THAT(type("\x1a", "prompt> "), HasSubstr("Stopped"));
  type("fg\n", "pong/'");  // Bash shows the job's command.
  type("ping\n", "pong");
  type("\x03", "prompt> ");
  terminal.Type("exit\n");
  EXPECT_EQ(shell.Wait().status, 128 + SIGINT);
}

// Gives 127.0.0.9 for any name, and no other kind of record.
void AnswerQuery(const Server& server) {
  using std::string_view_literals::operator""sv;
  std::array<char, 512> query{};
  sockaddr_storage asker{};
  socklen_t size = sizeof(asker);
  auto* from = reinterpret_cast<sockaddr*>(&asker);
  std::string reply(query.data(),
                    Checked(recvfrom(server.fd(), query.data(), query.size(), 0, from, &size),
                            "receive a query"));
  const bool wants_ipv4 = reply.ends_with("\0\1\0\1"sv);
  reply.replace(2, 2, "\x81\x80");
  reply.at(7) = wants_ipv4 ? 1 : 0;
  if (wants_ipv4) reply += "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\x09"sv;
  Checked(sendto(server.fd(), reply.data(), reply.size(), 0, from, size), "answer a query");
}

TEST_F(Programs, ANameResolvesWithOnlyPort53Granted) {
  const Server responder(SOCK_DGRAM, "127.0.0.53", 53);
  Process lookup = capfenced.StartCli(RunOfScript(
      "getent --no-addrconfig -s dns ahosts agent.test.", {"--connect", "127.0.0.53:53"}));
  Await("the look-up", [&] {
    while (!responder.IsQuiet()) AnswerQuery(responder);
    return HasEnded(lookup.pid());
  });
  EXPECT_THAT(lookup.Wait().out, StartsWith("127.0.0.9 "));
  // To sort its results, glibc connects a UDP socket to each.
  EXPECT_THAT(Denials(), IsSubsetOf({"net:connect 127.0.0.9:0"}));
}

TEST_F(Programs, WithoutTheBaseProfileOnlyWhatIsGrantedRuns) {
  EXPECT_EQ(capfenced.Cli(RunOf({"--no-base"}, {"/usr/bin/true"})).status, 126);
  EXPECT_EQ(Denials(), std::set<std::string>({"fs:exec /usr/bin/true"}));
  const Strings own_base = {"--no-base", "--ro", "/usr", "--ro", "/etc/ld.so.cache"};
  EXPECT_EQ(capfenced.Cli(RunOf(own_base, {"/usr/bin/true"})).status, 0);
  EXPECT_EQ(capfenced.Cli(RunOf(own_base, {"/usr/bin/cat", "/etc/passwd"})).status, 1);
  EXPECT_TRUE(Denials().contains("fs:read /etc/passwd"));
}

TEST_F(Programs, ScratchIsPrivateBelongsToTheUserAndEndsWithTheSandbox) {
  WriteFile(work + "/kept", "kept");
  Process owner = capfenced.StartCli(RunOfScript(R"(
      echo secret >~/file; mktemp -d >/dev/null; ln -s "$PWD" ~/link; mkdir -m 0 ~/locked
      stat -c '%U %a' ~ "$TMPDIR" >&2; echo ~; read -r || true)"));
  owner.AwaitOutput("\n");
  const std::filesystem::path home = Lines(owner.Output()).front();
  EXPECT_EQ(owner.Errors(), "nobody 700\nnobody 700\n");

  const std::string file = home / "file";
  EXPECT_EQ(Succeed(fmt::format("test ~ != {}; ! cat {}", home.string(), file)), "");
  EXPECT_EQ(Denials(), std::set({"fs:read " + file}));

  EXPECT_EQ(owner.Wait().status, 0);
  Await("the folder to go", [&] { return !std::filesystem::exists(home.parent_path()); });
  EXPECT_EQ(Checked(ReadFile(work + "/kept")), "kept");
}

using CheckCommand = GuestTest;

TEST_F(CheckCommand, GivesTheVerdictAndSaysWhetherAGrantCouldChangeIt) {
  const std::string work = MakeTemporaryDirectory();
  const std::string file = work + "/new";
  const auto check = [&](const Strings& question, int status) {
    const Finished finished = capfenced.Cli(Concat({"check", "agent"}, question));
    EXPECT_EQ(finished.status, status) << finished.out << finished.err;
    return finished.out;
  };
  capfenced.Create("agent");
  const Held held = capfenced.Mint("agent", "fs:write", {work});
  EXPECT_EQ(check({"fs:write", file}, 0),
            fmt::format("allowed: fs:write {}, by {}\n", file, held.id));
  EXPECT_EQ(check({"net:raw"}, 1),
            "denied: net:raw, with EPERM (no_capability)\nA grant could change that.\n");
  EXPECT_EQ(check({"fs:write", "/proc/sys/vm"}, 1),
            "denied: fs:write /proc/sys/vm, with EPERM (isolation)\nNo grant can change that.\n");

  capfenced.Revoke(held);
  const Json revoked = Json::Parse(check({"fs:write", file, "--json"}, 1));
  EXPECT_EQ(revoked["allowed"], false);
  EXPECT_EQ(revoked["errno"], "EACCES");
  EXPECT_EQ(revoked["reason"], "revoked");
  EXPECT_EQ(revoked.Text("capability"), held.id);
  EXPECT_EQ(revoked["grantable"], true);

  for (const Strings& bad : {Strings{"fs:wirte", file}, Strings{"fs:write"},
                             Strings{"net:raw", "x"}, Strings{"net:connect", "127.0.0.0/8"}}) {
    EXPECT_EQ(check(bad, 2), "");
  }
  EXPECT_EQ(Json::Parse(capfenced.Cli({"check", "nobody", "net:raw", "--json"}).out).Code(),
            "not_found");
  EXPECT_THAT(capfenced.TakeRecords("denied"), IsEmpty());
}

}  // namespace
}  // namespace capfence::test
