#include "api/router.h"

#include <gmock/gmock.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "api/openapi.h"
#include "protocol/audit.h"
#include "protocol/sandboxes.h"
#include "tests/unit/api/no_listeners.h"
#include "tests/unit/controller/native_host.h"

namespace capfence {
namespace {

namespace json = boost::json;
using testing::ElementsAre;
using testing::HasSubstr;

struct Router : testing::Test, NativeHost {
  Router() {
    Create("top", {"net:connect=10.0.0.0/8"});
    held = FormatCapabilityId(graph().HeldBy(Named("top").id).at(0)->id);
    Create("other");
  }

  Peer Agent(std::string_view name) const {
    return {.is_agent = true, .sandbox = Named(name).id, .family = Named(name).id};
  }
  // `line` is the method and the target.
  json::object Send(const std::string& line, std::string body = "", const Peer& peer = {},
                    std::optional<std::string> key = {}) {
    const size_t space = line.find(' ');
    const HttpReply reply = Dispatch(backend, {line.substr(0, space), line.substr(space + 1),
                                               std::move(body), peer, std::move(key)});
    if (!reply.content_type.ends_with("json")) return {};
    json::object object = json::parse(reply.body).as_object();
    EXPECT_EQ(reply.status, object.contains("code") ? object["status"].as_int64() : 200);
    return object;
  }
  static std::string Text(const json::object& reply, const char* field) {
    return reply.contains(field) ? std::string(reply.at(field).as_string()) : "ok";
  }
  template <typename... Arguments>
  std::string Code(const Arguments&... arguments) {
    return Text(Send(arguments...), "code");
  }
  std::string Detail(const std::string& line, const std::string& body = "") {
    return Text(Send(line, body), "detail");
  }
  static std::string LineOf(const Route& route) {
    std::string path(route.path);
    if (const size_t open = path.find('{'); open != std::string::npos)
      path.replace(open, path.find('}') - open + 1, "x");
    return fmt::format("{} {}", route.method, path);
  }

  NoListeners listeners;
  Backend backend{controller(), log(), metrics(), RateLimiter({}), &listeners};
  std::string held;
};

TEST_F(Router, AnAgentReachesExactlyTheseRoutesAndNobodyElseButRootReachesAny) {
  Texts open;
  for (const Route& route : AllRoutes()) {
    const std::string line = LineOf(route);
    const std::string detail = Text(Send(line, "", Agent("top")), "detail");
    if (detail != "only the operator can do this, from outside any sandbox")
      open.emplace_back(route.id);
    EXPECT_EQ(Code(line, "", Peer{.uid = 1000}), "forbidden") << line;
    EXPECT_EQ(Code(line, "", Peer{.is_agent = true}), "forbidden") << line;
    EXPECT_EQ(Code(line, "", Peer{.is_agent = true, .sandbox = 99}), "forbidden") << line;
  }
  EXPECT_THAT(open, testing::UnorderedElementsAreArray(
                        {"getStatus",      "getOpenApi",       "listDenials",    "listSandboxes",
                         "createSandbox",  "getSandbox",       "deleteSandbox",  "destroy",
                         "launch",         "listCapabilities", "getCapability",  "revoke",
                         "delegate",       "remint",           "verify",         "listSecrets",
                         "getEnvironment", "listProfiles",     "grant",          "ask",
                         "listRequests",   "getRequest",       "approveRequest", "denyRequest"}));
}

TEST_F(Router, AUserReachesAllRoutesButThese) {
  Texts closed;
  for (const Route& route : AllRoutes()) {
    if (Code(LineOf(route), "", Peer{.uid = 1000, .is_agent = true, .user = UserPeer{"alice"}}) ==
        "forbidden")
      closed.emplace_back(route.path);
  }
  EXPECT_THAT(closed,
              testing::UnorderedElementsAreArray(
                  {"/metrics", "/v1/keys", "/v1/keys", "/v1/keys/{key}", "/v1/epochs", "/v1/epochs",
                   "/v1/epochs/{epoch}", "/v1/policy/diff", "/v1/sandboxes/{name}/check",
                   "/v1/sandboxes/{name}/vsock", "/v1/sandboxes/{name}/tap", "/v1/containers",
                   "/v1/containers/start", "/v1/actions/rebind", "/v1/requests", "/v1/fleet",
                   "/v1/fleet/hosts/{name}"}));
}

TEST_F(Router, OnlyWhatTakesAccessAwayIsUrgent) {
  Texts urgent;
  for (const Route& route : AllRoutes()) {
    if (route.restrict) urgent.emplace_back(route.id);
  }
  EXPECT_THAT(urgent,
              testing::UnorderedElementsAre("revoke", "suspend", "destroy", "deleteSandbox"));
}

TEST_F(Router, AnAgentSeesNothingOfAnotherFamilyOrOfTheHost) {
  const Peer other = Agent("other");
  EXPECT_EQ(Send("GET /v1/sandboxes", "", other)["sandboxes"].as_array().size(), 1);
  EXPECT_EQ(Send("GET /v1/capabilities", "", other)["capabilities"], json::array());
  EXPECT_EQ(Code("GET /v1/sandboxes/top", "", other), "not_found");
  EXPECT_EQ(Code("GET /v1/capabilities/" + held, "", other), "not_found");
  EXPECT_EQ(Code("DELETE /v1/capabilities/" + held, "", other), "not_found");
  EXPECT_EQ(Code("POST /v1/tokens/verify", R"({"token":")" + held + "\"}", other), "not_holder");
  EXPECT_EQ(Code("POST /v1/actions/destroy", R"({"group":"default"})", other), "forbidden");
  EXPECT_FALSE(Send("GET /v1/status", "", other).contains("pin_dir"));
  EXPECT_EQ(Send("GET /v1/status")["pin_dir"], "/pins");
  Send("POST /v1/sandboxes", R"({"name":"child"})", other);
  EXPECT_FALSE(Send("POST /v1/sandboxes/child/launch", "", other).contains("pin_dir"));
  EXPECT_TRUE(Send("POST /v1/sandboxes/other%2Fchild/launch").contains("pin_dir"));
}

TEST_F(Router, ABadRequestIsRefusedByItsCauseAndChangesNothing) {
  const Fence before = graph().fence();
  const std::string create = "POST /v1/sandboxes";
  const std::vector<std::array<std::string, 3>> cases = {
      {"GET /v1/nothing", "", R"(there is no route "/v1/nothing")"},
      {"PUT /v1/keys", "", "takes only GET, POST"},
      {"GET /v1/status", "{}", "GET takes no body"},
      {create + "?name=x", "", "POST takes no query"},
      {create, "[]", "must be a JSON object"},
      {create, "{", "the body is not JSON"},
      {create, R"({"name":1})", R"("name" must be a string)"},
      {create, R"({"grants":[1]})", R"("grants" must be a list of strings)"},
      {create, R"({"epoch":-1})", R"("epoch" must be a whole number, and not negative)"},
      {create, R"({"epoch":"1"})", R"("epoch" must be a whole number)"},
      {create, R"({"learn":"true"})", R"("learn" must be true or false)"},
      {create, R"({"max_tasks":0})", R"("max_tasks" is from 1 to 4194304)"},
      {"POST /v1/tokens/remint", R"({"token":"t"})", R"("for" is missing)"},
      {"POST /v1/tokens/remint", R"({"token":"t","fro":"x"})",
       R"("fro" is not a field of this request, which takes for, token)"},
      {"POST /v1/tokens/delegate", R"({"token":"t","to":"x","scopes":[]})", "scopes is empty"},
      {"POST /v1/sandboxes/top/launch", R"({"name":"other"})", R"("name" is not a field)"},
      {"GET /v1/audit?after=x", "", R"("after" must be a whole number)"},
      {"GET /v1/audit?follow=1", "", R"("follow" must be true or false)"},
      {"GET /v1/audit?after=1&after=2", "", "twice"},
      {"GET /v1/sandboxes/%zz", "", "two hex digits"},
      {"DELETE /v1/capabilities/cf1_x", "", "this is not a capability id"}};
  for (const auto& [line, body, cause] : cases)
    EXPECT_THAT(Detail(line, body), HasSubstr(cause)) << line << body;
  const std::string many = json::serialize(json::object{{"grants", json::array(129, "net:raw")}});
  EXPECT_EQ(Code(create, many, Agent("top")), "limit");
  EXPECT_EQ(graph().fence(), before);
  EXPECT_EQ(Code(create, R"({"name":null,"base":false})"), "ok");
}

TEST_F(Router, ARepeatedIdempotencyKeyGetsTheFirstReplyAndChangesNothing) {
  AddTask("top");
  kernel.to_pause = {{1000, "top"}};
  // A refusal uses up no key.
  EXPECT_EQ(Code("POST /v1/sandboxes", R"({"name":"top","base":false})", Peer(), "POST"),
            "name_taken");
  EXPECT_EQ(Code("DELETE /v1/capabilities/cap_0123456789abcdef", "", Peer(), "DELE"), "not_found");
  for (const auto& [line, body] :
       {std::pair<std::string, std::string>("POST /v1/sandboxes", R"({"base":false})"),
        {"DELETE /v1/capabilities/" + held, ""}}) {
    const json::object first = Send(line, body, {}, line.substr(0, 4));
    EXPECT_EQ(first.contains("paused"), body.empty());
    EXPECT_EQ(Send(line, body, {}, line.substr(0, 4)), first);
    EXPECT_EQ(first.at("fence"), graph().fence());
  }
  EXPECT_EQ(Code("POST /v1/keys", "", Peer(), "POST"), "idempotency_key_reused");
  // An agent has keys of its own.
  EXPECT_EQ(Code("POST /v1/sandboxes", "{}", Agent("top"), "POST"), "ok");
  EXPECT_EQ(Code("POST /v1/keys", "", Peer(), std::string(256, 'k')), "bad_request");
}

TEST_F(Router, AnAgentThatAsksTooOftenWaitsAndNobodyElseDoes) {
  Backend strict{controller(), log(), metrics(), RateLimiter({3'600'000'000'000, 1}), &listeners};
  const auto status = [&](const Peer& peer) {
    return Dispatch(strict, {"GET", "/v1/status", "", peer}).status;
  };
  EXPECT_THAT((std::array{status(Agent("top")), status(Agent("top")), status(Agent("other")),
                          status({}), status({})}),
              ElementsAre(200, 429, 200, 200, 200));
}

TEST_F(Router, ARetiredKeysTokensAreForgedAndTheirCapabilitiesLive) {
  const auto verifying = [&] {
    return json::serialize(json::object{{"token", Send("GET /v1/capabilities/" + held)["token"]}});
  };
  const std::string old = verifying();
  EXPECT_THAT(Detail("DELETE /v1/keys/1"), HasSubstr("rotate first"));
  EXPECT_EQ(Send("POST /v1/keys")["key"], 2);
  EXPECT_EQ(Code("POST /v1/tokens/verify", old), "ok");
  EXPECT_EQ(Code("DELETE /v1/keys/3"), "not_found");
  EXPECT_EQ(Send("DELETE /v1/keys/1")["key"], 1);
  EXPECT_EQ(Code("POST /v1/tokens/verify", old), "forged");
  EXPECT_EQ(Code("POST /v1/tokens/verify", verifying()), "ok");
}

TEST_F(Router, WhatAClientEncodesIsWhatTheHandlerReads) {
  const auto send = [&]<typename Request, typename T>(const protocol::Operation<Request, T>& op,
                                                      const Request& request) {
    const protocol::EncodedRequest encoded = Encode(op, request);
    return protocol::FromJson<T>(
        Send(fmt::format("{} {}", op.method, encoded.target), encoded.body, Agent("top")));
  };
  protocol::CreateRequest request;
  request.name = "child";
  request.delegable = false;
  request.grants = {"net:connect=10.1.0.0/16"};
  EXPECT_EQ(
      json::parse(Encode(protocol::kCreateSandbox, request).body),
      json::parse(R"({"delegable":false,"name":"child","grants":["net:connect=10.1.0.0/16"]})"));
  EXPECT_EQ(send(protocol::kCreateSandbox, request).parent, "top");
  const protocol::SandboxDetails details = send(protocol::kGetSandbox, {"top/child"});
  EXPECT_EQ(details.capabilities.at(0).cls, "net:connect");
  EXPECT_FALSE(details.capabilities.at(0).delegable);
  EXPECT_EQ(details.filter_epoch, std::nullopt);
  EXPECT_EQ(Encode(protocol::kReadAudit, {.after = 7, .sandbox = "a/b&c"}).target,
            "/v1/audit?after=7&sandbox=a%2Fb%26c");
}

void ExpectNotesNameFields(const Shape& shape) {
  for (const protocol::Note& note : shape.notes) {
    EXPECT_TRUE(note.field.empty() ||
                std::ranges::count(shape.fields, note.field, &Shape::field) == 1)
        << shape.name << "." << note.field;
  }
  for (const auto* inner : {&shape.fields, &shape.element})
    std::ranges::for_each(*inner, ExpectNotesNameFields);
}

TEST(OpenApi, HasEachRouteAndEachNoteIsOnAFieldThatExists) {
  const json::value document = json::parse(OpenApiText());
  size_t operations = 0;
  for (const auto& path : document.at("paths").as_object())
    operations += path.value().as_object().size();
  EXPECT_EQ(operations, AllRoutes().size());
  for (const Route& route : AllRoutes()) {
    ExpectNotesNameFields(route.request_shape());
    ExpectNotesNameFields(route.reply_shape());
  }
  EXPECT_EQ(
      document.at_pointer(
          "/paths/~1v1~1tokens~1remint/post/requestBody/content/application~1json/schema/required"),
      (json::array{"token", "for"}));
}

}  // namespace
}  // namespace capfence
