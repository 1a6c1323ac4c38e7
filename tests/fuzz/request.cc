// Sends requests to a real controller, so it needs a kernel that enforces. The input is a method, a
// space, a target, a line end and a body. After a leading @ it comes from an agent.
#include <sys/stat.h>

#include "api/router.h"
#include "controller/housekeeping.h"
#include "controller/startup.h"
#include "tests/fuzz/target.h"
#include "tests/unit/api/no_listeners.h"

namespace capfence {
namespace {

struct Target {
  Target() {
    std::string folder = "/tmp/fuzz-XXXXXX";
    Require(mkdtemp(folder.data()) != nullptr, "a temporary folder");
    const std::string pins = "/sys/fs/bpf" + folder.substr(4);
    mkdir(pins.c_str(), 0700);
    log = AuditLog::Open(folder + "/audit.jsonl").value();
    const Limits limits{.sandboxes = 8, .scopes = 1024};
    plane = StartControlPlane({folder, pins, limits, {.tasks = 16}, folder}, metrics).value();
    controller = plane.controller.get();
  }

  // The first sandbox that lives, which is made if there is none.
  Peer Agent() {
    if (controller->state.graph.live_sandbox_count() == 0) {
      std::ignore = controller->sandboxes.Create(
          {Principal::Operator()}, {{.grants = {{Class::kNetRaw, WholeScope{}}}}, "agent"},
          {.base = false});
    }
    const auto live = controller->state.graph.LiveSandboxes();
    const SandboxId id = live.empty() ? 0 : live.front()->id;
    return {.is_agent = true, .sandbox = id, .family = id, .filter_epoch = 1};
  }

  AuditLog log;
  Metrics metrics{log};
  ControlPlane plane;
  Controller* controller = nullptr;
  NoListeners listeners;
};

}  // namespace

void Fuzz(std::string_view input) {
  static Target target;
  const Peer peer = input.starts_with('@') ? target.Agent() : Peer();
  input.remove_prefix(peer.is_agent ? 1 : 0);
  const size_t space = std::min(input.find(' '), input.size());
  const size_t line_end = std::min(input.find('\n', space), input.size());
  const HttpRequest request{std::string(input.substr(0, space)),
                            std::string(input.substr(space, line_end - space)).erase(0, 1),
                            std::string(input.substr(line_end)).erase(0, 1), peer};
  const Fence before = target.controller->state.graph.fence();
  Backend backend{*target.controller, target.log, target.metrics, RateLimiter({}),
                  &target.listeners};
  const HttpReply reply = Dispatch(backend, request);

  boost::json::error_code error;
  Require(!reply.content_type.ends_with("json") || reply.stream ||
              boost::json::parse(reply.body, error).is_object(),
          "a reply is a JSON object");
  Require(reply.status < 500, "no input makes the daemon fail");
  const Fence commits = target.controller->state.graph.fence() - before;
  Require(commits <= (reply.status == 200 ? 1 : 0), "a refused request changes nothing");
  Housekeeping(*target.controller).Tick();
}

}  // namespace capfence
