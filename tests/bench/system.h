// A sandboxing system, as the orchestrator in the incident sees it.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/bench/tasks.h"
#include "tests/guest/harness/daemon.h"

namespace capfence::test {

struct Stage {
  uint64_t epoch;
  const char* ceiling;  // Of net:connect. After the first stage it also requires net:raw.
  const char* lost;     // An address that the stage before allowed and this one does not.
};
inline constexpr std::array<Stage, 3> kStages = {{{41, "127.0.0.0/8", nullptr},
                                                  {42, "127.0.0.0/16", "127.1.0.1"},
                                                  {43, "127.0.0.0/24", "127.0.1.1"}}};
inline constexpr const char* kAlwaysAllowed = "127.0.0.1";

class System {
 public:
  explicit System(size_t sandboxes) : tasks(sandboxes), stage_of(sandboxes) {}
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  virtual ~System() = default;

  // Makes a stage the latest, and moves nobody.
  virtual void Publish(size_t stage) = 0;
  virtual void Create(size_t sandbox) = 0;
  virtual void StartTask(size_t sandbox) = 0;
  virtual void MoveToLatest(const std::vector<size_t>& sandboxes) = 0;
  // Gives a parent a new token for the first stage's whole network.
  virtual void Grant(size_t parent) = 0;
  // Called from another thread, while HandOver runs.
  virtual void Revoke(size_t parent) = 0;
  // Delegates one port of that network, and mends what a refusal says can be mended.
  virtual bool HandOver(size_t parent, size_t receiver, uint16_t port) = 0;

  Tasks tasks;
  std::vector<size_t> stage_of;
  std::map<std::string, size_t> refusals;  // Of delegations and re-mints, by `code`.
  size_t after_remint = 0;
};

std::unique_ptr<System> MakeFenced(const Daemon& daemon, size_t sandboxes);

// What a naive sandbox does when a token is good but the receiver's epoch has narrowed its class.
enum class Naive { kFilterWins, kTokenWins };
std::unique_ptr<System> MakeNaive(Naive variant, size_t sandboxes);

}  // namespace capfence::test
