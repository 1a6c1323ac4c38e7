// v1::Options and v1::Client, which are libcapfence's API. A new operation needs no method here,
// since Send reaches it.
#include <boost/json/parse.hpp>
#include <cstdlib>

#include "base/encoding.h"
#include "client/http.h"
#include "client/internals.h"

namespace capfence::v1 {
namespace {

namespace json = boost::json;

Error ErrorOf(const capfence::Error& error) {
  const CodeTraits& traits = TraitsOf(error.code);
  return {Internals::Wrap(
      {{"code", traits.name}, {"detail", error.detail}, {"retryable", traits.retryable}})};
}

std::optional<Object> ParseObject(std::string_view text) {
  json::error_code error;
  json::value value = json::parse(text, error);
  if (error || !value.is_object()) return std::nullopt;
  return Internals::Wrap(std::move(value.get_object()));
}

// The body of a 2xx response, or else the error.
Result<std::string> BodyOf(capfence::Result<HttpResponse> response) {
  if (!response) return Result<std::string>(ErrorOf(response.error()));
  if (response->status / 100 == 2) return Result<std::string>(std::move(response->body));
  const std::optional<Object> problem = ParseObject(response->body);
  if (problem && problem->Has("code")) return Result<std::string>(Error{*problem});
  const bool limited = response->status == TraitsOf(Code::kRateLimited).http_status;
  return Result<std::string>(ErrorOf({limited ? Code::kRateLimited : Code::kSystem,
                                      fmt::format("HTTP {}, with no code", response->status)}));
}

template <typename T>
Result<T> As(const Result<Object>& reply) {
  return reply ? Result<T>(T{reply.value()}) : Result<T>(reply.error());
}

// Adds a query parameter to `target`, unless `value` is empty.
std::string WithQuery(const std::string& target, std::string_view name, std::string_view value) {
  if (value.empty()) return target;
  const char separator = target.find('?') == std::string::npos ? '?' : '&';
  return fmt::format("{}{}{}={}", target, separator, name, EncodePercents(value));
}

template <typename T>
Result<T> Post(const Client& client, std::string_view target, const Request& request,
               const IdempotencyKey& key = {}) {
  return As<T>(client.Send("POST", target, request.ToJson(), key));
}

// Copies of Options share their settings, so a change makes new ones.
template <typename Field, typename Value>
std::shared_ptr<const void> Changed(const Options& options, Field Settings::* field, Value value) {
  auto settings = std::make_shared<Settings>(Internals::SettingsOf(options));
  (*settings).*field = std::move(value);
  return settings;
}

}  // namespace

Options::Options() {
  const char* run_dir = secure_getenv("CAPFENCE_RUN_DIR");
  settings_ = std::make_shared<Settings>(
      Settings{.run_dir = run_dir != nullptr && *run_dir != '\0' ? run_dir : "/run/capfence"});
  if (const char* host = secure_getenv("CAPFENCE_SOCKET"); host != nullptr) Socket(host);
}

Options& Options::RunDir(std::string path) {
  settings_ = Changed(*this, &Settings::run_dir, std::move(path));
  return *this;
}

Options& Options::Socket(std::string path) {
  settings_ = Changed(*this, &Settings::socket, std::move(path));
  return *this;
}

Options& Options::Patience(std::chrono::milliseconds patience) {
  settings_ = Changed(*this, &Settings::patience, patience);
  return *this;
}

Options& Options::Timeout(std::chrono::milliseconds timeout) {
  settings_ = Changed(*this, &Settings::timeout, timeout);
  return *this;
}

Options& Options::OnWait(Observer observer) {
  settings_ = Changed(*this, &Settings::observer, std::move(observer));
  return *this;
}

Result<Object> Client::Send(std::string_view method, std::string_view target, std::string_view body,
                            const IdempotencyKey& key) const {
  const Result<std::string> text =
      BodyOf(SendHttp(Internals::SettingsOf(options_), method, target, body, key.text));
  if (!text) return Result<Object>(text.error());
  if (std::optional<Object> reply = ParseObject(text.value())) return Result<Object>(*reply);
  return Result<Object>(ErrorOf({Code::kSystem, "the daemon's answer is not a JSON object"}));
}

Result<std::string> Client::Fetch(std::string_view target) const {
  return BodyOf(SendHttp(Internals::SettingsOf(options_), "GET", target));
}

Result<Status> Client::GetStatus() const { return As<Status>(Send("GET", "/v1/status")); }

Result<std::string> Client::GetMetrics() const { return Fetch("/metrics"); }

Result<EpochList> Client::ListEpochs() const { return As<EpochList>(Send("GET", "/v1/epochs")); }

Result<Epoch> Client::GetEpoch(std::optional<uint64_t> number) const {
  return As<Epoch>(Send("GET", "/v1/epochs/" + (number ? std::to_string(*number) : "latest")));
}

Result<Diff> Client::Compare(const Comparison& request) const {
  return Post<Diff>(*this, "/v1/policy/diff", request);
}

Result<Published> Client::Publish(const Publication& request, const IdempotencyKey& key) const {
  return Post<Published>(*this, "/v1/epochs", request, key);
}

Result<Sandbox> Client::CreateSandbox(const NewSandbox& request, const IdempotencyKey& key) const {
  return Post<Sandbox>(*this, "/v1/sandboxes", request, key);
}

Result<SandboxList> Client::ListSandboxes(std::string_view group) const {
  return As<SandboxList>(Send("GET", WithQuery("/v1/sandboxes", "group", group)));
}

Result<Sandbox> Client::GetSandbox(std::string_view name) const {
  return As<Sandbox>(Send("GET", "/v1/sandboxes/" + EncodePercents(name)));
}

Result<Outcome> Client::Destroy(const Selection& sandboxes, const IdempotencyKey& key) const {
  return Post<Outcome>(*this, "/v1/actions/destroy", sandboxes, key);
}

Result<Outcome> Client::Suspend(const Selection& sandboxes, const IdempotencyKey& key) const {
  return Post<Outcome>(*this, "/v1/actions/suspend", sandboxes, key);
}

Result<Outcome> Client::Resume(const Selection& sandboxes, const IdempotencyKey& key) const {
  return Post<Outcome>(*this, "/v1/actions/resume", sandboxes, key);
}

Result<Outcome> Client::Rebind(const Rebinding& request, const IdempotencyKey& key) const {
  return Post<Outcome>(*this, "/v1/actions/rebind", request, key);
}

Result<Sandbox> Client::BindVsock(std::string_view sandbox, const VsockBinding& request,
                                  const IdempotencyKey& key) const {
  return Post<Sandbox>(*this, "/v1/sandboxes/" + EncodePercents(sandbox) + "/vsock", request, key);
}

Result<Verdict> Client::Check(std::string_view sandbox, std::string_view class_name,
                              std::string_view object) const {
  Request request;
  request.Set("class", std::string(class_name));
  if (!object.empty()) request.Set("object", std::string(object));
  return Post<Verdict>(*this, "/v1/sandboxes/" + EncodePercents(sandbox) + "/check", request);
}

Result<DenialList> Client::ListDenials(std::string_view sandbox) const {
  return As<DenialList>(Send("GET", WithQuery("/v1/denials", "sandbox", sandbox)));
}

Result<Capability> Client::Mint(const NewCapability& request, const IdempotencyKey& key) const {
  return Post<Capability>(*this, "/v1/capabilities", request, key);
}

Result<Capability> Client::Delegate(const Delegation& request, const IdempotencyKey& key) const {
  return Post<Capability>(*this, "/v1/tokens/delegate", request, key);
}

Result<Capability> Client::Remint(std::string_view token, std::string_view receiver) const {
  Request request;
  request.Set("token", std::string(token));
  request.Set("for", std::string(receiver));
  return Post<Capability>(*this, "/v1/tokens/remint", request);
}

Result<Capability> Client::Verify(std::string_view token) const {
  Request request;
  request.Set("token", std::string(token));
  return Post<Capability>(*this, "/v1/tokens/verify", request);
}

Result<Revocation> Client::Revoke(std::string_view id, const IdempotencyKey& key) const {
  return As<Revocation>(Send("DELETE", "/v1/capabilities/" + EncodePercents(id), "", key));
}

Result<CapabilityList> Client::ListCapabilities(std::string_view sandbox) const {
  return As<CapabilityList>(Send("GET", WithQuery("/v1/capabilities", "sandbox", sandbox)));
}

Result<Capability> Client::GetCapability(std::string_view id) const {
  return As<Capability>(Send("GET", "/v1/capabilities/" + EncodePercents(id)));
}

Result<KeyList> Client::ListKeys() const { return As<KeyList>(Send("GET", "/v1/keys")); }

Result<KeyChange> Client::RotateKey(const IdempotencyKey& key) const {
  return Post<KeyChange>(*this, "/v1/keys", {}, key);
}

Result<KeyChange> Client::RetireKey(uint64_t number, const IdempotencyKey& key) const {
  return As<KeyChange>(Send("DELETE", fmt::format("/v1/keys/{}", number), "", key));
}

Result<Fleet> Client::GetFleet() const { return As<Fleet>(Send("GET", "/v1/fleet")); }

Result<HostRemoval> Client::RemoveHost(std::string_view name, const IdempotencyKey& key) const {
  return As<HostRemoval>(Send("DELETE", "/v1/fleet/hosts/" + EncodePercents(name), "", key));
}

Result<AuditPage> Client::ReadAudit(const AuditQuery& query) const {
  std::string target = "/v1/audit";
  for (const auto& [name, value] : query.fields()) {
    if (const auto* text = std::get_if<std::string>(&value))
      target = WithQuery(target, name, *text);
    if (const auto* seq = std::get_if<uint64_t>(&value))
      target = WithQuery(target, name, std::to_string(*seq));
  }
  return As<AuditPage>(Send("GET", target));
}

}  // namespace capfence::v1
