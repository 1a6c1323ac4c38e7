#include "tests/unit/fleet/fake_etcd.h"

#include <gtest/gtest.h>
#include <openssl/evp.h>

#include <boost/json.hpp>
#include <deque>

namespace capfence::fleet {
namespace {

namespace json = boost::json;

// These use OpenSSL's base64, so that a mistake in the fleet's own would show.
std::string ToBase64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string BytesAt(const json::value& object, std::string_view field) {
  if (!object.as_object().contains(field)) return "";
  const std::string_view text = object.at(field).as_string();
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  bytes.resize(size - (text.size() - (text.find_last_not_of('=') + 1)));
  return bytes;
}

json::value JsonOf(const Entry& entry) {
  return {{"key", ToBase64(entry.key)},
          {"value", ToBase64(entry.value)},
          {"mod_revision", std::to_string(entry.changed)},
          {"create_revision", std::to_string(entry.created)},
          {"version", std::to_string(entry.writes)}};
}

// The keys and values that a transaction writes if it succeeds. It also checks etcd's other limits.
std::string WritesOf(const json::value& transaction) {
  const json::array& steps = transaction.at("success").as_array();
  EXPECT_LE(steps.size(), 128U);
  std::set<std::string> keys;
  std::string writes;
  for (const json::value& step : steps) {
    const json::value* put = step.as_object().if_contains("request_put");
    if (put == nullptr) continue;
    EXPECT_TRUE(keys.insert(BytesAt(*put, "key")).second) << "one key is written twice";
    writes += BytesAt(*put, "key") + "=" + BytesAt(*put, "value") + "\n";
  }
  return writes;
}

}  // namespace

struct FakeEtcd::Connection : Channel {
  void Post(std::string_view target, std::string_view body, std::chrono::nanoseconds timeout,
            Receiver receiver) override {
    EXPECT_FALSE(closed || receive) << "a channel takes one request at a time";
    EXPECT_EQ(target, is_watch ? "/v3/watch" : "/v3/kv/txn");
    request = json::parse(body);
    deadline = BootNow() + timeout.count();
    receive = std::move(receiver);
  }
  void Follow(std::string_view target, std::string_view body, std::chrono::nanoseconds timeout,
              Receiver receiver) override {
    is_watch = true;
    Post(target, body, timeout, std::move(receiver));
  }
  void Close() override {
    closed = true;
    receive = nullptr;
  }

  void Deliver() {
    std::string reply = std::move(replies.front());
    replies.pop_front();
    deadline = kNever;
    const Receiver receiver = is_watch ? receive : std::exchange(receive, nullptr);
    receiver(std::move(reply));
  }
  void Abort(std::string_view cause) {
    const Receiver receiver = std::move(receive);
    Close();
    receiver(Fail(Code::kSystem, "etcd at {}: {}", url, cause));
  }

  std::string host;
  std::string url;
  bool is_watch = false;
  bool closed = false;
  bool broken = false;  // By a restore. The host has yet to notice.
  Receiver receive;
  std::optional<json::value> request;  // Until etcd has it.
  BootTime deadline = kNever;
  BootTime reply_at = 0;
  std::deque<std::string> replies;
  std::string watch_from;
  std::string watch_end;
};

Dialer FakeEtcd::DialerFor(const std::string& host) {
  return [this, host](const Endpoint& endpoint) {
    const auto connection = connections_.emplace_back(std::make_shared<Connection>());
    connection->host = host;
    connection->url = endpoint.url;
    return connection;
  };
}

bool FakeEtcd::Step() {
  std::erase_if(connections_, [](const auto& connection) { return connection->closed; });
  bool moved = false;
  for (const auto& connection : std::vector(connections_)) moved = Step(*connection) || moved;
  return moved;
}

bool FakeEtcd::Step(Connection& connection) {
  const Faults& fault = faults[connection.host];
  if (!connection.receive || fault.paused) return false;
  const bool gets_through = !fault.cut && !silent_members.contains(connection.url);
  if (BootNow() >= connection.deadline) {
    connection.Abort("no answer in time");
  } else if (gets_through && connection.broken) {
    connection.Abort("it closed the connection");
  } else if (gets_through && connection.request) {
    Serve(connection);
  } else if (gets_through && !connection.replies.empty() && BootNow() >= connection.reply_at) {
    connection.Deliver();
  } else {
    return false;
  }
  return true;
}

void FakeEtcd::Serve(Connection& connection) {
  json::value request = std::move(*connection.request);
  connection.request.reset();
  if (connection.is_watch) {
    connection.watch_from = BytesAt(request.at("create_request"), "key");
    connection.watch_end = BytesAt(request.at("create_request"), "range_end");
    connection.replies.emplace_back(R"({"result":{"created":true}})");
    return;
  }
  const std::string writes = WritesOf(request);
  const auto hits = [&](std::string& text) {
    if (text.empty() || writes.find(text) == std::string::npos) return false;
    text.clear();
    return true;
  };
  Faults& fault = faults[connection.host];
  if (writes.size() > max_request_bytes) {
    ++oversized_requests;
    return connection.Abort("status 400: request is too large");
  }
  if (hits(fault.hold_request)) return held_.push_back(std::move(request));
  std::string reply = Execute(request);
  connection.reply_at = BootNow() + fault.reply_delay;
  if (!hits(fault.lose_reply_to)) connection.replies.push_back(std::move(reply));
}

void FakeEtcd::ReleaseHeld() {
  for (const json::value& transaction : std::exchange(held_, {})) Execute(transaction);
}

std::string FakeEtcd::Execute(const json::value& transaction) {
  const bool succeeded =
      std::ranges::all_of(transaction.at("compare").as_array(),
                          [&](const json::value& condition) { return Holds(condition); });
  const Revision next = data_.revision + 1;
  json::array responses;
  for (const json::value& step : transaction.at(succeeded ? "success" : "failure").as_array()) {
    const std::string_view kind = step.as_object().begin()->key();
    const json::value& fields = step.at(kind);
    json::object& response = responses.emplace_back(json::object()).as_object();
    if (kind == "request_put") {
      Write(BytesAt(fields, "key"), BytesAt(fields, "value"), next);
      continue;
    }
    const json::value* limit = fields.as_object().if_contains("limit");
    json::array found;
    for (const Entry& entry : Range(BytesAt(fields, "key"), BytesAt(fields, "range_end"))) {
      if (limit == nullptr || found.size() < limit->to_number<size_t>())
        found.push_back(JsonOf(entry));
      if (kind != "request_delete_range") continue;
      data_.keys.erase(entry.key);
      data_.revision = next;
    }
    if (kind == "request_range") response["response_range"].emplace_object()["kvs"] = found;
    if (fields.as_object().contains("prev_kv"))
      response["response_delete_range"].emplace_object()["prev_kvs"] = found;
  }
  json::object reply = {{"succeeded", succeeded}, {"responses", std::move(responses)}};
  reply["header"].emplace_object()["revision"] = std::to_string(data_.revision);
  return json::serialize(reply);
}

bool FakeEtcd::Holds(const json::value& condition) const {
  const auto found = data_.keys.find(BytesAt(condition, "key"));
  const bool exists = found != data_.keys.end();
  if (condition.at("target") == "VALUE")
    return exists && found->second.value == BytesAt(condition, "value");
  const Revision changed = exists ? found->second.changed : 0;
  const auto given = condition.at("mod_revision").to_number<Revision>();
  if (condition.at("result") == "LESS") return changed < given;
  return condition.at("result") == "GREATER" ? changed > given : changed == given;
}

std::vector<Entry> FakeEtcd::Range(const std::string& from, const std::string& end) const {
  std::vector<Entry> entries;
  for (auto key = data_.keys.lower_bound(from);
       key != data_.keys.end() && (end.empty() ? key->first == from : key->first < end); ++key) {
    entries.push_back(key->second);
  }
  return entries;
}

void FakeEtcd::Write(const std::string& key, const std::string& value, Revision revision) {
  Entry& entry = data_.keys[key];
  entry = {key, value, revision, entry.writes == 0 ? revision : entry.created, entry.writes + 1};
  data_.revision = revision;
  for (const auto& watch : connections_) {
    if (key < watch->watch_from || key >= watch->watch_end || faults[watch->host].mute_watches)
      continue;
    watch->replies.push_back(R"({"result":{"events":[{"kv":)" + json::serialize(JsonOf(entry)) +
                             "}]}}");
  }
}

std::string FakeEtcd::Get(const std::string& key) const {
  return data_.keys.contains(key) ? data_.keys.at(key).value : "";
}

std::vector<Entry> FakeEtcd::List(const std::string& prefix) const {
  return Range(prefix, EndOf(prefix));
}

void FakeEtcd::Put(const std::string& key, const std::string& value) {
  Write(key, value, data_.revision + 1);
}

void FakeEtcd::Delete(const std::string& from, const std::string& end) {
  for (const Entry& entry : Range(from, end)) data_.keys.erase(entry.key);
  ++data_.revision;
}

void FakeEtcd::Restore(Data backup) {
  data_ = std::move(backup);
  for (const auto& connection : connections_) connection->broken = true;
}

}  // namespace capfence::fleet
