#include "daemon/options.h"

#include <CLI/CLI.hpp>
#include <bit>
#include <filesystem>

#include "base/clock.h"
#include "base/text.h"

namespace capfence {
namespace {

constexpr int kUsageError = 2;

// Adds an option that takes a number in a range. CLI11 alone would read 010 as eight and wrap -1
// around.
template <typename Number>
CLI::Option* AddNumber(CLI::App& app, const char* flag, Number& value, size_t least, size_t most,
                       const char* meaning) {
  const auto check = [=](std::string& text) -> std::string {
    const auto number = ParseUnsigned(text);
    if (!number || *number < least || *number > most) {
      return fmt::format("{} is not a whole number from {} to {}", Quote(text), least, most);
    }
    text = std::to_string(*number);
    return "";
  };
  return app.add_option(flag, value, meaning)->type_name("N")->transform(CLI::Validator(check, ""));
}

// The options that are added from now on go under this heading of --help.
void StartGroup(CLI::App& app, const char* heading) { app.option_defaults()->group(heading); }

void AddFolders(CLI::App& app, DaemonOptions& options) {
  StartGroup(app, "Folders");
  const auto add = [&](const char* flag, std::string& folder, const char* meaning) {
    const auto absolute = [](const std::string& path) {
      if (path.empty()) throw CLI::ValidationError("the path is empty");
      return std::filesystem::absolute(path).string();
    };
    app.add_option(flag, folder, meaning)->type_name("DIR")->transform(absolute);
  };
  add("--state-dir", options.state_dir, "The store, with epochs and keys");
  add("--run-dir", options.run_dir, "admin.sock and agent.sock");
  add("--pin-dir", options.pin_dir, "Pinned maps and hooks, on a BPF file system");
  add("--log-dir", options.log_dir, "audit.jsonl");
  add("--scratch-dir", options.scratch_dir, "Where the folders of --scratch are made");
}

void AddAudit(CLI::App& app, AuditOptions& audit) {
  StartGroup(app, "Audit");
  AddNumber(app, "--log-file-bytes", audit.file_bytes, 4096, size_t{1} << 40,
            "Size at which audit.jsonl is rotated");
  AddNumber(app, "--log-files", audit.files, 2, 10000, "Files of the log that are kept");
  app.add_flag("--journald", audit.journald, "Send each record to journald too");
  app.add_flag("--linux-audit", audit.linux_audit, "Send each record to Linux audit too");
}

void AddBroker(CLI::App& app, DaemonOptions& options) {
  StartGroup(app, "Broker");
  AddNumber(app, "--proxy-port", options.proxy_port, 0, UINT16_MAX,
            "Its port on loopback, in place of the first free one from 7440; 0 takes any");
  AddNumber(app, "--vsock-port", options.vsock_port, 1024, INT32_MAX,
            "The first of three that guests call");
  AddNumber(app, "--broker-uid", options.broker_uid, 1, UINT32_MAX - 1, "Its user and group");
  CLI::Option* upstream = app.add_option("--upstream-proxy", options.upstream_proxy,
                                         "Send its traffic through this HTTP proxy")
                              ->type_name("URL")
                              ->envname("CAPFENCE_UPSTREAM_PROXY");
  app.add_option("--upstream-bypass", options.upstream_bypass,
                 "But reach these names and networks directly")
      ->type_name("SCOPE[,SCOPE...]")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("")
      ->needs(upstream);
  app.add_option("--secrets-key", options.secrets_key,
                 "Store secrets under this key, and not the daemon's own")
      ->type_name("FILE");
}

void AddFleet(CLI::App& app, FleetOptions& fleet) {
  StartGroup(app, "Fleet");
  CLI::Option* etcd =
      app.add_option("--etcd", fleet.urls, "Join the fleet whose etcd has these members")
          ->type_name("URL[,URL...]")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->default_str("");
  const auto add = [&](const char* flag, const char* kind, auto& value, const char* meaning) {
    return app.add_option(flag, value, meaning)->type_name(kind)->needs(etcd);
  };
  etcd->needs(
      add("--fleet-key", "FILE", fleet.key_file, "The hosts' secret: 32 or more random bytes"));
  etcd->needs(add("--host-name", "NAME", fleet.host_name, "This host's name in the fleet"));
  add("--etcd-prefix", "TEXT", fleet.prefix, "What the fleet's keys in etcd start with");
  add("--etcd-ca", "FILE", fleet.tls.authority, "Trust this authority, and not the system's");
  CLI::Option* certificate =
      add("--etcd-cert", "FILE", fleet.tls.certificate, "This host's client certificate");
  certificate->needs(
      add("--etcd-key", "FILE", fleet.tls.key, "Its private key")->needs(certificate));
  const auto set_lease = [&fleet](const std::string& text) {
    const auto lease = ParseDuration(text);
    if (!lease || *lease < std::chrono::seconds(1) || *lease > std::chrono::minutes(10)) {
      throw CLI::ValidationError("--fleet-lease", Quote(text) + " is not a time from 1s to 10m");
    }
    fleet.lease = std::chrono::duration_cast<std::chrono::milliseconds>(*lease);
  };
  app.add_option_function<std::string>("--fleet-lease", set_lease,
                                       "How long it may be out of touch")
      ->type_name("TIME")
      ->default_str("10s")
      ->needs(etcd);
  AddNumber(app, "--fleet-snapshot", fleet.records_per_snapshot, 4, 4096,
            "Records from one snapshot to the next")
      ->needs(etcd);
}

void AddLimits(CLI::App& app, DaemonOptions& options) {
  StartGroup(app, "Limits");
  const auto add = [&](const char* flag, size_t& limit, size_t least, int most_bits,
                       const char* meaning) {
    return AddNumber(app, flag, limit, least, size_t{1} << most_bits, meaning);
  };
  Limits& limits = options.limits;
  add("--max-sandboxes", limits.sandboxes, 1, 20, "Sandboxes");
  add("--max-children", limits.children, 0, 20, "Sandboxes beneath one of the operator's");
  add("--max-family-entries", limits.family_entries, 1, 26, "Table entries for their scopes");
  add("--max-user-sandboxes", limits.user_sandboxes, 0, 20, "Sandboxes of one user");
  add("--max-user-entries", limits.user_entries, 1, 26, "Table entries for their scopes");
  add("--max-scopes", limits.scopes, 1, 24, "Live scopes on the host");
  add("--max-sandbox-scopes", limits.scopes_per_sandbox, 1, 16, "Live scopes in a sandbox");
  add("--max-capability-scopes", limits.scopes_per_capability, 1, 10, "Scopes in a capability");
  add("--max-depth", limits.depth, 0, 16, "Delegations in a chain");
  add("--max-policy-bytes", limits.policy_bytes, 1, 26, "Size of a policy");
  add("--max-policy-rules", limits.policy_rules, 1, 16, "Rules in a policy");
  add("--max-request-bytes", options.max_request_bytes, 1, 28, "Size of a request");
  add("--max-tasks", options.kernel_limits.tasks, 1, 22, "Tagged threads on the host");
  add("--agent-rate", options.kernel_limits.agent_rate, 1, 26, "A sandbox's requests in a second");
  add("--denial-rate", options.kernel_limits.denial_rate, 1, 26, "A sandbox's records in a second");
  add("--ring-bytes", options.kernel_limits.ring_bytes, 4096, 30, "Room for unread denials")
      ->check([](const std::string& text) {
        return std::has_single_bit(ParseUnsigned(text).value_or(0)) ? "" : "must be a power of two";
      });
}

}  // namespace

std::variant<DaemonOptions, int> ParseDaemonOptions(int argc, char** argv) {
  DaemonOptions options;
  CLI::App app("Confines sandboxes with BPF-LSM, and serves the capfence API.", "capfenced");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", "capfenced " CAPFENCE_VERSION);
  app.footer("Example:\n  sudo capfenced &\n  sudo capfence status");
  CLI::Option* unload =
      app.add_flag("--unload", options.unload, "Remove the hooks and maps, if no sandbox lives");
  app.add_flag("--force", options.force, "Unload sandboxes too, if none has a task")->needs(unload);
  app.add_option("--metrics-listen", options.metrics_address, "Serve /metrics to anyone there")
      ->type_name("ADDRESS:PORT");
  app.add_option("--users-group", options.users_group, "Its members use capfence without sudo")
      ->type_name("GROUP");
  AddFolders(app, options);
  AddAudit(app, options.audit);
  AddBroker(app, options);
  AddFleet(app, options.fleet);
  AddLimits(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return options;
}

}  // namespace capfence
