// Each toolchain's profile builds and tests a small project, with a package from registry.py.
#include "tests/guest/coding_agents/site.h"

namespace capfence::test {
namespace {

class Toolchains : public UserTest {
 protected:
  void SetUp() override {
    UserTest::SetUp();
    site =
        Impersonate({"pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "index.crates.io",
                     "static.crates.io", "proxy.golang.org", "repo.maven.apache.org"});
    registry_.emplace(Strings{"/usr/bin/python3", kScripts + "/registry.py", site, kPublicAddress});
    registry_->AwaitOutput("serving");
    alice.Run("mkdir project");
  }

  void Plant(const std::string& name, std::string_view text) const {
    const std::filesystem::path file = alice.home() + "/project/" + name;
    std::filesystem::create_directories(file.parent_path());
    WriteFile(file, text);
    OutputOf({"chown", "-R", "alice:", alice.home()});
  }

  void ExpectSuccess(std::string_view options, std::string_view script,
                     const std::string& word) const {
    Process build(alice.Command(fmt::format(
        "cd project; capfence run {} -- bash -ec '{}' 2>&1 </dev/null", options, script)));
    const Finished finished = AwaitSlow(build);
    EXPECT_EQ(finished.status, 0) << finished.out << alice.Transcript("capfence why");
    EXPECT_THAT(finished.out, HasSubstr(word));
  }

  std::string site;

 private:
  std::optional<Process> registry_;
};

// pip, npm and Java have lists of roots of their own, which the options here add the test's to.
TEST_F(Toolchains, Python) {
  Plant("test_it.py",
        "import greet, unittest\nclass It(unittest.TestCase):\n"
        "    def test(self): self.assertEqual(greet.WORD, 'hello')\n");
  ExpectSuccess("--profile python --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt",
                "python3 -m venv env; env/bin/pip install greet; env/bin/python -m unittest",
                "Ran 1 test");
}

TEST_F(Toolchains, Node) {
  Plant("package.json", R"({"scripts": {"test": "node --test"}, "dependencies": {"greet": "1"}})");
  Plant("it.test.js", "require('assert').equal(require('greet').word, 'hello')");
  ExpectSuccess("--profile node --env NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt",
                "npm install --no-audit; npm test", "pass 1");
}

TEST_F(Toolchains, Rust) {
  Plant("Cargo.toml", "[package]\nname = 'it'\nversion = '0.1.0'\n[dependencies]\ngreet = '1'\n");
  Plant("src/main.rs", R"(fn main() {} #[test] fn it() { assert_eq!(greet::WORD, "hello") })");
  ExpectSuccess("--profile rust", "cargo build; cargo test", "1 passed");
}

// The checksum database signs its answers, so nothing can stand in for it.
TEST_F(Toolchains, Go) {
  Plant("go.mod", "module it\ngo 1.19\nrequire example.test/greet v1.0.0\n");
  Plant("it_test.go", R"(package it
import ("testing"; "example.test/greet")
func TestIt(t *testing.T) { if greet.Word != "hello" { t.Fail() } })");
  ExpectSuccess("--profile go --env GONOSUMDB=example.test", "go mod tidy; go test -v",
                "PASS: TestIt");
}

TEST_F(Toolchains, Java) {
  OutputOf({"keytool", "-importcert", "-cacerts", "-storepass", "changeit", "-noprompt", "-alias",
            site, "-file", site + "/root"});
  Plant("pom.xml", R"(<project><modelVersion>4.0.0</modelVersion>
    <groupId>test</groupId><artifactId>it</artifactId><version>1</version>
    <properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
    </project>)");
  Plant("src/main/java/A.java", "class A { static String word() { return \"hello\"; } }");
  Plant("src/test/java/ATest.java",
        R"(public class ATest { @org.junit.Test public void it() throws Exception {
    java.io.File.createTempFile("some", null); org.junit.Assert.assertEquals("hello", A.word()); } })");
  ExpectSuccess("--rw . --scratch", "javac -d $TMPDIR src/main/java/A.java; ls $TMPDIR", "A.class");
  ExpectSuccess("--profile java --env MAVEN_OPTS=-XX:TieredStopAtLevel=1", "mvn -B test",
                "Tests run: 1, Failures: 0, Errors: 0");
}

TEST_F(Toolchains, ChromiumKeepsItsOwnSandbox) {
  Plant("page.html", "<script>document.write(6 * 7 + ' rendered')</script>");
  ExpectSuccess("--nested --workdir --scratch",
                "chromium --headless --disable-gpu --dump-dom page.html", "42 rendered");
}

}  // namespace
}  // namespace capfence::test
