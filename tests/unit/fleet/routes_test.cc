// The API's routes on a host that is in a fleet.
#include <boost/json.hpp>

#include "tests/unit/fleet/site.h"

namespace capfence::fleet {
namespace {

namespace json = boost::json;

struct Api : Site {
  Pending<json::object> StartRequest(FleetHost& host, const HttpRequest& request) {
    const auto pending = std::make_shared<std::optional<Result<json::object>>>();
    host.Serve(request, [pending](const HttpReply& reply) {
      *pending = json::parse(reply.body).as_object();
    });
    return pending;
  }
  json::object Send(FleetHost& host, const HttpRequest& request) {
    return Must(Await(StartRequest(host, request)));
  }
  static HttpRequest Post(std::string target, const json::object& body) {
    return {"POST", std::move(target), json::serialize(body)};
  }
  static HttpRequest DelegateRequest(CapabilityId id, const std::string& to) {
    return Post("/v1/tokens/delegate", {{"token", FormatCapabilityId(id)}, {"to", to}});
  }
  static HttpRequest RevokeRequest(CapabilityId id) {
    return {"DELETE", "/v1/capabilities/" + FormatCapabilityId(id)};
  }
  static HttpRequest AsTask(const FleetHost& host, HttpRequest request) {
    const SandboxId id = host.native().Named("task").id;
    request.peer = {.is_agent = true, .sandbox = id, .family = id};
    return request;
  }
  static Texts TextsOf(const json::value& list) { return json::value_to<Texts>(list); }
};

TEST_F(Api, TheStatusAndTheMetricsShowEachHostsLease) {
  Cut(c);
  RunFor(2 * kLease);
  const json::object fleet = Send(a, {"GET", "/v1/fleet"});
  EXPECT_EQ(fleet.at("lease"), "held");
  EXPECT_TRUE(fleet.at("problem").is_null());
  EXPECT_EQ(fleet.at("hosts").at(0).at("position"), fleet.at("position"));
  EXPECT_EQ(fleet.at("hosts").at(2).at("lease"), "lapsed");

  a.native().metrics().Include([&] { return a.fleet().Samples(); });
  const std::string text = a.native().metrics().Render(a.native().controller());
  for (const char* line :
       {"# TYPE capfence_fleet_lease_lapses_total counter\n", "# TYPE capfence_fleet_hosts gauge\n",
        "\ncapfence_fleet_hosts{lease=\"held\"} 2\n",
        "\ncapfence_fleet_hosts{lease=\"lapsed\"} 1\n", "\ncapfence_audit_log_stuck 0\n"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
  EXPECT_THAT(text, testing::ContainsRegex("\ncapfence_fleet_lease_seconds [7-9]"));
}

TEST_F(Api, ARevokeCountsWhatItEndedOnEveryHost) {
  const CapabilityId root = b.Mint();
  Give(c, Give(b, root, c), a);
  EXPECT_EQ(Send(a, RevokeRequest(root))["code"], "not_found");
  Pause(c);
  json::object revoked = Send(b, RevokeRequest(root));
  EXPECT_EQ(revoked["revoked"], 3);
  EXPECT_EQ(TextsOf(revoked["hosts"]), Texts{"a"});
  EXPECT_EQ(TextsOf(revoked["lapsed"]), Texts{"c"});
}

TEST_F(Api, AThirdHostRevokesByIdButItsAgentsDoNot) {
  const CapabilityId given = Give(a, a.Mint(), b);
  EXPECT_EQ(Send(c, AsTask(c, RevokeRequest(given)))["code"], "not_found");
  EXPECT_EQ(b.State(given), "live");
  EXPECT_EQ(TextsOf(Send(c, RevokeRequest(given))["hosts"]), Texts{"b"});
  EXPECT_EQ(b.State(given), "revoked");
}

TEST_F(Api, AnAgentsRevokeReachesOtherHostsAndDoesNotNameThem) {
  const CapabilityId root = a.Mint();
  Must(a.TryCreate("task/kid"));
  const CapabilityId kids = Must(a.TryDelegate(root, "task/kid"));
  EXPECT_EQ(Send(a, AsTask(a, DelegateRequest(root, "b:task")))["code"], "not_holder");
  const CapabilityId given = Give(a, kids, b);
  json::object revoked = Send(a, AsTask(a, RevokeRequest(kids)));
  EXPECT_EQ(b.State(given), "revoked");
  EXPECT_EQ(revoked["revoked"], 1);
  EXPECT_FALSE(revoked.contains("hosts"));
}

TEST_F(Api, ADestroyWaitsForARevocationThatIsStillOnItsWay) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, b);
  Pause(b);
  const Pending<json::object> revoke = StartRequest(a, RevokeRequest(root));
  RunFor(kLease / 10);
  const Pending<json::object> destroy = StartRequest(a, {"DELETE", "/v1/sandboxes/task"});
  RunFor(kLease / 10);
  EXPECT_EQ(TextsOf(Send(a, {"GET", "/v1/fleet"})["waiting_for"]), Texts{"b"});
  EXPECT_FALSE(destroy->has_value());
  Heal(b);
  EXPECT_EQ(TextsOf(Must(Await(destroy))["hosts"]), Texts{"b"});
  EXPECT_EQ(b.State(given), "revoked");
  EXPECT_EQ(TextsOf(Must(Await(revoke))["hosts"]), Texts{"b"});
}

TEST_F(Api, ACutOffHostAnswersThatARevokeIsUnconfirmed) {
  const CapabilityId root = c.Mint();
  Give(c, root, b);
  Cut(c);
  EXPECT_EQ(Send(c, RevokeRequest(root))["code"], "unconfirmed");
  json::object fleet = Send(c, {"GET", "/v1/fleet"});
  EXPECT_EQ(fleet["unconfirmed"], 1);
  EXPECT_EQ(fleet["lease"], "lapsed");
  EXPECT_EQ(Send(c, Post("/v1/sandboxes", {{"name", "new"}}))["retryable"], true);
}

TEST_F(Api, ARebindIsMadeOnceTheOtherHostsKnowOfTheBinding) {
  const CapabilityId left = b.Mint(Class::kNetConnect, {"127.0.0.0/8"});
  const EpochNumber epoch = Must(TryPublish(a, ConnectOnlyTo("127.0.0.1"), {.force = true})).epoch;
  Send(a, Post("/v1/actions/rebind", {{"names", json::array{"task"}}}));
  EXPECT_EQ(a.EpochOf("task"), epoch);
  EXPECT_EQ(b.State(left), "stale_epoch");
}

// The second time is as if the daemon had died before it could keep the replies.
TEST_F(Api, ARequestWithAnIdempotencyKeyActsOnce) {
  HttpRequest give = DelegateRequest(a.Mint(), "b:task");
  HttpRequest apply = Post("/v1/epochs", {{"text", OpenPolicy()}, {"apply", true}});
  give.idempotency_key = "give";
  apply.idempotency_key = "roll";
  const json::object given = Send(a, give);
  const json::object applied = Send(a, apply);
  EXPECT_EQ(Send(a, give), given);

  Must(Must(Database::Open(a.native().dir / "state.db")).Run("DELETE FROM receipts"));
  a.Stop();
  a.Start();
  AwaitHealth();
  EXPECT_EQ(Send(a, give)["id"], given.at("id"));
  EXPECT_EQ(Send(a, apply)["epoch"], applied.at("epoch"));
  json::object fleet = Send(b, {"GET", "/v1/fleet"});
  EXPECT_EQ(fleet["delegations"], 1);
  EXPECT_EQ(fleet["epoch"], applied.at("epoch"));
}

}  // namespace
}  // namespace capfence::fleet
