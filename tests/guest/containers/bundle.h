// A container that capfence-runtime runs with no engine, which is much quicker.
#pragma once

#include "tests/guest/containers/image.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {

// Points capfence-runtime at this daemon and this runtime, as an operator would.
void ConfigureRuntime(const Daemon& daemon, const std::string& runtime);

// As "ERRNO REASON CLASS OBJECT".
Strings TakeDenials(Daemon& daemon);

Strings SandboxNames(const Daemon& daemon);

class Bundle {
 public:
  // The id is also the name of a sandbox that is made for it.
  explicit Bundle(std::string id = "box", const std::string& parent = MakeTemporaryDirectory());
  Bundle(const Bundle&) = delete;
  Bundle& operator=(const Bundle&) = delete;
  ~Bundle();

  Bundle& Annotate(const std::string& name, const std::string& value);
  Bundle& Mount(const std::string& source, const std::string& destination,
                const std::string& mode = "rw");
  Bundle& UseHosts(std::string_view name_space);
  // Its config.json.
  Fields& spec() { return spec_; }
  const std::string& folder() const { return folder_; }

  // These give the output and the errors.
  std::string Run(const std::string& script);
  std::string Exec(const std::string& script) const;

  void Start(const std::string& script = "exec sleep 1000");
  Process BeginExec(const std::string& script) const;
  Finished Runtime(const Strings& words) const;
  // The runtime's command line that runs it, with its config.json as that is now.
  Strings Prepare(const Strings& arguments);

 private:
  std::string id_, folder_;
  Fields spec_;
};

// Has a folder for volumes, with a `file`, and a `private/key`.
template <typename Base = GuestTest>
class ContainerTest : public Base {
 protected:
  void SetUp() override {
    Base::SetUp();
    ConfigureRuntime(this->capfenced, "crun");
    OutputOf({"sh", "-ec",
              "cd $0; chmod 755 .; mkdir private; echo text >file; echo key >private/key", volume});
  }

  // Every file is within the ceiling but those of `private`.
  void DenyPrivate(const std::string& more = "") {
    this->capfenced
        .Post("/v1/epochs", {{"apply", true},
                             {"text", fmt::format(R"({1}
          [classes."fs:read"]
          allow = ["/"]
          deny = ["{0}/private"]
          [classes."fs:write"]
          allow = ["/"]
          deny = ["{0}/private"]
          [classes."fs:exec"]
          allow = ["/"])",
                                                  volume, more)}})
        .Ok();
  }
  Strings Denials() { return TakeDenials(this->capfenced); }

  const std::string volume = MakeTemporaryDirectory();
};

}  // namespace capfence::test
