#include "fleet/etcd.h"

#include <algorithm>
#include <boost/json/object.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <span>

#include "base/encoding.h"
#include "base/text.h"
#include "graph/crypto.h"

namespace capfence::fleet {
namespace {

namespace json = boost::json;

std::string Base64(std::string_view bytes) {
  std::string text = EncodeBase64Url(bytes);
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.resize((text.size() + 3) / 4 * 4, '=');
  return text;
}

// The gateway leaves out every field that is zero, false or empty.
const json::value& At(const json::value& value, std::string_view key) {
  static const json::value kNull;
  const json::value* found = value.is_object() ? value.get_object().if_contains(key) : nullptr;
  return found != nullptr ? *found : kNull;
}

std::span<const json::value> Items(const json::value& value) {
  return value.is_array() ? std::span<const json::value>(value.get_array())
                          : std::span<const json::value>();
}

std::string_view Text(const json::value& value) {
  return value.is_string() ? std::string_view(value.get_string()) : std::string_view();
}

uint64_t Number(const json::value& value) { return ParseUnsigned(Text(value)).value_or(0); }

std::string Bytes(const json::value& value) {
  std::string text(Text(value));
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return DecodeBase64Url(text).value_or("");
}

Entry EntryOf(const json::value& pair) {
  return {Bytes(At(pair, "key")), Bytes(At(pair, "value")), Number(At(pair, "mod_revision")),
          Number(At(pair, "create_revision")), Number(At(pair, "version"))};
}

json::value Parse(std::string_view text) {
  json::error_code ignored;
  return json::parse(text, ignored);
}

Result<Outcome> OutcomeOf(std::string_view url, const Result<std::string>& text) {
  if (!text) return Failure(text.error());
  const json::value reply = Parse(*text);
  Outcome outcome{At(reply, "succeeded") == true, Number(At(At(reply, "header"), "revision"))};
  if (outcome.revision == 0) return Fail(Code::kSystem, "{} does not answer as etcd does", url);
  for (const json::value& response : Items(At(reply, "responses"))) {
    std::vector<Entry>& entries = outcome.results.emplace_back();
    for (const json::value* pairs : {&At(At(response, "response_range"), "kvs"),
                                     &At(At(response, "response_delete_range"), "prev_kvs")}) {
      for (const json::value& pair : Items(*pairs)) entries.push_back(EntryOf(pair));
    }
  }
  return outcome;
}

json::object Range(std::string_view key, std::string_view end = {}) {
  json::object range = {{"key", Base64(key)}};
  if (!end.empty()) range["range_end"] = Base64(end);
  return range;
}

json::object RevisionIs(std::string_view key, std::string_view relation, Revision revision) {
  return {
      {"key", Base64(key)}, {"target", "MOD"}, {"result", relation}, {"mod_revision", revision}};
}

}  // namespace

std::string EndOf(std::string prefix) {
  ++prefix.back();
  return prefix;
}

size_t Steps::Add(std::string_view kind, json::object step) {
  steps_.emplace_back(json::object_kind).get_object()[kind] = std::move(step);
  return steps_.size() - 1;
}

size_t Steps::Get(std::string_view key, std::string_view end, size_t most) {
  json::object step = Range(key, end);
  if (most != 0) step["limit"] = most;
  return Add("request_range", std::move(step));
}

void Steps::Put(std::string_view key, std::string_view value) {
  Add("request_put", {{"key", Base64(key)}, {"value", Base64(value)}});
}

size_t Steps::Take(std::string_view key, std::string_view end) {
  json::object step = Range(key, end);
  step["prev_kv"] = true;
  return Add("request_delete_range", std::move(step));
}

void Steps::Delete(std::string_view key, std::string_view end) {
  Add("request_delete_range", Range(key, end));
}

void Transaction::IfHolds(std::string_view key, std::string_view value) {
  conditions.push_back(
      json::object{{"key", Base64(key)}, {"target", "VALUE"}, {"value", Base64(value)}});
}

void Transaction::IfChangedAt(std::string_view key, Revision revision) {
  conditions.push_back(RevisionIs(key, "EQUAL", revision));
}

void Transaction::IfChangedBy(std::string_view key, Revision revision) {
  conditions.push_back(RevisionIs(key, "LESS", revision + 1));
}

void Transaction::IfExists(std::string_view key) {
  conditions.push_back(RevisionIs(key, "GREATER", 0));
}

std::string Transaction::Text() const {
  return fmt::format(R"({{"compare":{},"success":{},"failure":{}}})", json::serialize(conditions),
                     json::serialize(then.steps_), json::serialize(otherwise.steps_));
}

const std::vector<Entry>& Outcome::All(size_t step) const {
  static const std::vector<Entry> kNone;
  return step < results.size() ? results[step] : kNone;
}

const Entry& Outcome::One(size_t step) const {
  static const Entry kEmpty;
  return All(step).empty() ? kEmpty : All(step).front();
}

// Hosts that list the same members still spread over them.
Etcd::Etcd(Dialer dial, std::vector<Endpoint> members, std::chrono::nanoseconds timeout)
    : dial_(std::move(dial)),
      members_(std::move(members)),
      timeout_(timeout),
      current_(RandomNumber() % members_.size()) {}

Etcd::~Etcd() {
  Disconnect();
  for (const std::shared_ptr<Channel>& channel : parallel_channels_) channel->Close();
}

void Etcd::Run(std::string_view transaction, Reply done, int timeouts) {
  if (!channel_) channel_ = dial_(members_[current_]);
  for (size_t i = 0; i < watchers_.size(); ++i) {
    if (!watchers_[i].channel) Start(i);
  }
  auto receive = [this, done = std::move(done)](const Result<std::string>& text) {
    const Result<Outcome> outcome = OutcomeOf(url(), text);
    if (!outcome) {
      Disconnect();
      current_ = (current_ + 1) % members_.size();
    }
    done(outcome);
  };
  channel_->Post("/v3/kv/txn", transaction, timeouts * timeout_, std::move(receive));
}

void Etcd::RunInParallel(std::string_view transaction, Reply done) {
  const std::shared_ptr<Channel> channel =
      *parallel_channels_.insert(dial_(members_[current_])).first;
  channel->Post("/v3/kv/txn", transaction, timeout_,
                [this, own = std::weak_ptr(channel), url = url(),
                 done = std::move(done)](const Result<std::string>& text) {
                  parallel_channels_.extract(own.lock()).value()->Close();
                  done(OutcomeOf(url, text));
                });
}

void Etcd::Watch(std::string prefix, std::function<void(const std::vector<Entry>&)> notify) {
  watchers_.push_back({std::move(prefix), std::move(notify)});
}

void Etcd::Start(size_t index) {
  Watcher& watcher = watchers_[index];
  json::object range = Range(watcher.prefix, EndOf(watcher.prefix));
  range["filters"].emplace_array().emplace_back("NODELETE");
  const auto receive = [this, index](const Result<std::string>& line) {
    const json::value reply = Parse(line.value_or(""));
    const json::value& result = At(reply, "result");
    if (!result.is_object() || At(result, "canceled") == true) {
      return std::exchange(watchers_[index].channel, nullptr)->Close();
    }
    std::vector<Entry> entries;
    for (const json::value& event : Items(At(result, "events"))) {
      entries.push_back(EntryOf(At(event, "kv")));
    }
    watchers_[index].notify(entries);
  };
  watcher.channel = dial_(members_[current_]);
  watcher.channel->Follow("/v3/watch",
                          fmt::format(R"({{"create_request":{}}})", json::serialize(range)),
                          timeout_, receive);
}

void Etcd::RestartWatches() {
  for (Watcher& watcher : watchers_) {
    if (watcher.channel) std::exchange(watcher.channel, nullptr)->Close();
  }
}

void Etcd::Disconnect() {
  RestartWatches();
  if (channel_) std::exchange(channel_, nullptr)->Close();
}

}  // namespace capfence::fleet
