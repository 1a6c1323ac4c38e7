#include "cli/agents/mcp.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstdio>
#include <list>
#include <mutex>
#include <thread>

#include "base/inside.h"
#include "base/text.h"
#include "cli/agents/mcp_tools.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

// Nothing that this server uses differs between them. The newest is first.
constexpr std::array kVersions = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr size_t kLongestMessage = size_t{1} << 20;
constexpr size_t kMostCalls = 16;

enum RpcError : int16_t {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kNoSuchMethod = -32601,
  kInvalidParams = -32602
};

const json::value& FieldOf(const json::value& value, std::string_view name) {
  static const json::value kNull;
  const json::value* field = value.is_object() ? value.get_object().if_contains(name) : nullptr;
  return field != nullptr ? *field : kNull;
}

json::object ToolResult(const Result<std::string>& text) {
  const json::object content = {{"type", "text"}, {"text", text ? *text : text.error().detail}};
  return {{"content", json::array{content}}, {"isError", !text}};
}

class Server {
 public:
  void Take(std::string_view line) {
    json::error_code error;
    const json::value message = json::parse(line, error);
    const json::value& id = FieldOf(message, "id");
    const json::value& method = FieldOf(message, "method");
    const json::value& params = FieldOf(message, "params");
    calls_.remove_if([](const Call& call) { return call.done.load(); });
    if (error) return Refuse(nullptr, kParseError, "this is not JSON, or is over 1 MiB");
    if (!method.is_string()) return Refuse(id, kInvalidRequest, "a request has a method");
    if (method == "notifications/cancelled") return Cancel(FieldOf(params, "requestId"));
    if (id.is_null()) return;
    if (method == "initialize") return Answer(id, Describe(FieldOf(params, "protocolVersion")));
    if (method == "ping") return Answer(id, {});
    if (method == "tools/list") return Answer(id, {{"tools", DescribeTools()}});
    if (method == "tools/call")
      return Start(id, FieldOf(params, "name"), FieldOf(params, "arguments"));
    Refuse(id, kNoSuchMethod, "there is no such method");
  }

  // Calls that are short still get their answers.
  void Finish() {
    for (Call& call : calls_) call.stop = true;
    calls_.clear();
  }

 private:
  // A call can wait for minutes, and others must be served meanwhile.
  struct Call {
    json::value id;
    std::atomic<bool> stop = false, cancelled = false, done = false;
    std::jthread thread;
  };

  static json::object Describe(const json::value& wanted) {
    const auto* known =
        std::ranges::find_if(kVersions, [&](const char* version) { return wanted == version; });
    return {{"protocolVersion", known != kVersions.end() ? *known : kVersions.front()},
            {"capabilities", json::object{{"tools", json::object()}}},
            {"serverInfo", json::object{{"name", "capfence"}, {"version", CAPFENCE_VERSION}}},
            {"instructions", kInstructions}};
  }

  void Start(const json::value& id, const json::value& name, const json::value& arguments) {
    const Tool* tool = name.is_string() ? FindTool(name.get_string()) : nullptr;
    if (tool == nullptr) return Refuse(id, kInvalidParams, "there is no such tool");
    if (calls_.size() >= kMostCalls)
      return Answer(id, ToolResult(Fail(Code::kLimit, "{} calls are running already", kMostCalls)));
    Call& call = calls_.emplace_back();
    call.id = id;
    call.thread = std::jthread([this, &call, tool, arguments] {
      const Result<std::string> text = CallTool(*tool, arguments, call.stop);
      if (!call.cancelled) Answer(call.id, ToolResult(text));
      call.done = true;
    });
  }

  void Cancel(const json::value& id) {
    for (Call& call : calls_) {
      if (call.id == id) call.stop = call.cancelled = true;
    }
  }

  void Answer(const json::value& id, json::object result) {
    Send({{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}});
  }

  void Refuse(const json::value& id, RpcError code, std::string_view why) {
    Send({{"jsonrpc", "2.0"},
          {"id", id},
          {"error", json::object{{"code", static_cast<int>(code)}, {"message", why}}}});
  }

  void Send(const json::object& message) {
    const std::lock_guard lock(output_);
    std::ignore = Print(JsonLine(message));
  }

  std::mutex output_;
  std::list<Call> calls_;
};

}  // namespace

// Outside a sandbox it would give a model its owner's right to approve.
Result<Report> ServeMcp(const Context&) {
  if (!IsInSandbox())
    return Fail(
        Code::kForbidden,
        "the MCP server is for an agent that runs in a sandbox: start that with `capfence run`");
  Server server;
  std::string line;
  for (int c = 0; c != EOF;) {
    c = std::getchar();
    if (c != '\n' && c != EOF) {
      if (line.size() <= kLongestMessage) line += static_cast<char>(c);
      continue;
    }
    if (line.find_first_not_of(" \t\r") != std::string::npos)
      server.Take(line.size() <= kLongestMessage ? line : "");
    line.clear();
  }
  server.Finish();
  return Report{.printed = true};
}

}  // namespace capfence::cli
