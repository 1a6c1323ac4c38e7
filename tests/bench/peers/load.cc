#include "tests/bench/peers/load.h"

#include <filesystem>

#include "controller/host/base_profile.h"

namespace capfence::test {
namespace {

void Plant(const std::string& path, std::string_view text) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  WriteFile(path, text);
}

void PlantProject(const std::string& work) {
  constexpr int kUnits = 4;
  for (int i = 0; i < kUnits; ++i) {
    Plant(fmt::format("{}/c/unit{}.c", work, i),
          fmt::format("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
                      "int {}(void) {{ return puts(strdup(\"unit\")) < 0; }}\n",
                      i == 0 ? "main" : fmt::format("unit{}", i)));
  }
  Plant(work + "/c/Makefile", "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n");
}

}  // namespace

Load::Load(size_t files) {
  for (const char* folder : {"/docs", "/out", "/cache"}) Plant(root + folder + "/empty", "");
  Plant(file, "data\n");
  Plant(other_file, "data\n");
  PlantProject(work);
  for (size_t i = 0; i < files; ++i) {
    Plant(fmt::format("{}/pkg{}/mod{}/file{}.py", work, i / 500, i / 20, i), std::to_string(i));
  }
  // Git reads a file again if it is no older than the index.
  OutputOf({"sh", "-c",
            "cd \"$0\" && find . -type f -exec touch -d yesterday {} + && git init -q && "
            "git add . && git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm first",
            work});
  grants = {"fs:read=" + work,
            "fs:write=" + work,
            "fs:exec=" + work,
            "fs:read=" + root + "/data",
            "fs:read=" + root + "/docs",
            "fs:read=" + root + "/cache",
            "fs:write=" + root + "/out",
            fmt::format("net:connect=127.0.0.0/24:{}", kSinkPort),
            "net:connect=10.1.0.0/16:443",
            "net:connect=[::1]:8000-8999"};
  policy = fmt::format(R"(
[classes."fs:read"]
allow = ["/"]
deny = ["/etc/shadow", "/root/.aws", "{0}/secrets", "**/.env", "**/.ssh", "**/id_rsa", "**/.netrc"]
[classes."fs:write"]
allow = ["/tmp", "/dev"]
deny = ["{0}/.git/hooks", "**/.env"]
[classes."fs:exec"]
allow = ["/usr", "/tmp"]
[classes."net:connect"]
allow = ["127.0.0.0/8", "10.1.0.0/16:443", "[::1]:8000-8999"]
deny = ["127.0.0.253"]
)",
                       work);
}

std::vector<Grant> Load::AllGrants() const {
  std::vector<Grant> all = BaseProfile();
  for (const std::string& text : grants) all.push_back(Checked(ParseGrant(text)));
  return all;
}

}  // namespace capfence::test
