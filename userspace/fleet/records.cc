#include "fleet/records.h"

#include <algorithm>
#include <boost/describe/class.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <boost/mp11/algorithm.hpp>

namespace capfence::fleet {

namespace json = boost::json;

// NOLINTBEGIN(misc-use-internal-linkage): Boost finds these by argument-dependent look-up.
BOOST_DESCRIBE_STRUCT(Mark, (), (position, hash))
BOOST_DESCRIBE_STRUCT(Join, (), (name, lease_ms, lost_history))
BOOST_DESCRIBE_STRUCT(Removal, (), (member))
BOOST_DESCRIBE_STRUCT(SharedEpoch, (),
                      (number, text, published_at, host, applied, request, position, bound_at))
BOOST_DESCRIBE_STRUCT(Binding, (), (epoch))
BOOST_DESCRIBE_STRUCT(Export, (), (id, giver, holder, ancestors, request, revoked_at))
BOOST_DESCRIBE_STRUCT(Offer, (),
                      (grant, after, sandbox, from, from_group, token_epoch, remint, cls,
                       parent_scopes, parent_except, parent_expires, parent_depth, parent_link,
                       names_files, scopes, except, ttl_ns, delegable))
BOOST_DESCRIBE_STRUCT(Ending, (), (revoked, forgotten))
BOOST_DESCRIBE_STRUCT(Inquiry, (), (to, sandbox, capability))
BOOST_DESCRIBE_STRUCT(Poll, (), (text, apply, force, keep_filters))
BOOST_DESCRIBE_STRUCT(Member, (), (name, lease_ms, wrote_at, wrote_nonce))
BOOST_DESCRIBE_STRUCT(Ledger, (), (head, members, epochs, exports))
BOOST_DESCRIBE_STRUCT(Status, (),
                      (member, committed, epoch, problem, needs_snapshot, seen, created, writes))
BOOST_DESCRIBE_STRUCT(Answer, (), (code, detail, facts, view, epoch, group, ungated, clock))
BOOST_DESCRIBE_STRUCT(Message, (), (from, committed, nonce, answer))

// Boost writes such a map as a list of pairs, but 1.81 can't read that back.
template <typename T>
std::map<uint64_t, T> tag_invoke(json::value_to_tag<std::map<uint64_t, T>> /*tag*/,
                                 const json::value& in) {
  std::map<uint64_t, T> map;
  for (const json::value& pair : in.as_array()) {
    map.emplace(pair.at(0).to_number<uint64_t>(), json::value_to<T>(pair.at(1)));
  }
  return map;
}

constexpr std::array<std::string_view, std::variant_size_v<Body>> kKinds = {
    "join", "removal", "epoch", "binding", "offer", "ending", "inquiry", "poll"};

void tag_invoke(json::value_from_tag /*tag*/, json::value& out, const Record& record) {
  out = {
      {"position", record.position},
      {"previous", record.previous},
      {"author", record.author},
      {"nonce", record.nonce},
      {"kind", kKinds[record.body.index()]},
      {"body", std::visit([](const auto& body) { return json::value_from(body); }, record.body)}};
}

Record tag_invoke(json::value_to_tag<Record> /*tag*/, const json::value& in) {
  const size_t kind =
      std::ranges::find(kKinds, std::string_view(in.at("kind").as_string())) - kKinds.begin();
  if (kind == kKinds.size()) throw std::invalid_argument("unknown kind of record");
  const auto read = [&](auto index) {
    return Body(json::value_to<std::variant_alternative_t<index, Body>>(in.at("body")));
  };
  return {in.at("position").to_number<Position>(), json::value_to<std::string>(in.at("previous")),
          in.at("author").to_number<MemberId>(), in.at("nonce").to_number<uint64_t>(),
          boost::mp11::mp_with_index<kKinds.size()>(kind, read)};
}
// NOLINTEND(misc-use-internal-linkage)

template <typename T>
std::string Encode(const T& value) {
  json::value fields = json::value_from(value);
  fields.get_object()["version"] = kFormatVersion;
  return json::serialize(fields);
}

template <typename T>
Result<T> Decode(std::string_view text) {
  try {
    json::value fields = json::parse(text);
    const auto version = fields.at("version").to_number<uint64_t>();
    if (version != kFormatVersion) {
      return Fail(Code::kSystem,
                  "the fleet's log has format {}, and this capfenced reads {}: upgrade it", version,
                  kFormatVersion);
    }
    fields.get_object().erase("version");
    return json::value_to<T>(fields);
  } catch (const std::exception& error) {
    return Fail(Code::kSystem, "this capfenced cannot read the fleet's log: {}", error.what());
  }
}

#define CF_CODEC(T)                         \
  template std::string Encode<T>(const T&); \
  template Result<T> Decode<T>(std::string_view)
CF_CODEC(Mark);
CF_CODEC(Record);
CF_CODEC(Ledger);
CF_CODEC(Status);
CF_CODEC(Answer);
CF_CODEC(Message);

}  // namespace capfence::fleet
