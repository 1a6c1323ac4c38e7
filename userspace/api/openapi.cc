#include "api/openapi.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <ranges>

#include "api/route.h"
#include "protocol/common.h"

namespace capfence {
namespace {

namespace json = boost::json;

// What no struct says.
constexpr std::string_view kFrame = R"({
  "openapi": "3.1.0",
  "info": {"title": "capfence", "version": "1", "description":
    "HTTP/1.1 on the Unix sockets of capfenced. Later versions can add fields to replies, and values to each x-extensible-enum. In a request, null counts as absent. In names and paths, \\xNN stands for a byte that is not UTF-8."},
  "servers": [{"url": "http://localhost", "description": "Over a socket in the run folder, by default /run/capfence."}],
  "tags": [{"name": "admin.sock", "description": "For root outside every sandbox."},
           {"name": "agent.sock", "description": "For a sandbox, about itself and its descendants."},
           {"name": "users", "description": "On agent.sock, for a user outside every sandbox, about what they own."}],
  "paths": {},
  "components": {
    "parameters": {"IdempotencyKey": {
      "name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "minLength": 1, "maxLength": 255},
      "description": "For an hour, the same request with this key gets the first reply and changes nothing."}},
    "responses": {"Problem": {"description": "A refusal or a failure.",
      "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}},
    "schemas": {
      "Fence": {"type": "integer", "minimum": 0,
        "description": "The number of a commit. A change is in force when its reply is sent."},
      "Class": {"type": "string", "x-extensible-enum": []},
      "Code": {"type": "string", "x-extensible-enum": [],
        "description": "In a fleet, lease_lapsed and host_unreachable have the status 503, and unconfirmed 504."},
      "Mode": {"type": "string", "x-extensible-enum": ["enforce", "learn", "pending"],
        "description": "A sandbox that learns needs no capabilities. One that is pending has a jailer that is not yet enforced."},
      "AuditRecord": {"type": "object", "additionalProperties": true, "required": ["seq", "time", "event", "fence"],
        "properties": {"seq": {"type": "integer", "minimum": 0}, "time": {"type": "string", "format": "date-time"},
                       "event": {"type": "string"}, "fence": {"$ref": "#/components/schemas/Fence"}},
        "description": "audit.schema.json gives the fields of each event."}}}})";

json::object Reference(std::string_view to) {
  return {{"$ref", fmt::format("#/components/{}", to)}};
}

protocol::Note NoteOn(const Shape& owner, std::string_view field) {
  const auto note = std::ranges::find(owner.notes, field, &protocol::Note::field);
  return note != owner.notes.end() ? *note : protocol::Note();
}

json::object ScalarSchema(const Shape& shape, const protocol::Values& values, bool nullable) {
  if (!values.shared_schema.empty())
    return Reference(fmt::format("schemas/{}", values.shared_schema));
  if (shape.type.empty()) return {{"type", "object"}, {"additionalProperties", true}};
  json::object schema;
  const std::string_view type = values.is_number ? "integer" : shape.type;
  schema["type"] = nullable ? json::value(json::array{type, "null"}) : json::value(type);
  if (type == "integer") schema["minimum"] = values.least;
  if (values.most != 0) schema["maximum"] = values.most;
  if (!values.pattern.empty()) schema["pattern"] = values.pattern;
  if (!values.format.empty()) schema["format"] = values.format;
  json::array words;
  for (const auto word : values.one_of | std::views::split(' ')) {
    words.emplace_back(std::string_view(word.begin(), word.end()));
  }
  if (!words.empty()) schema["x-extensible-enum"] = std::move(words);
  return schema;
}

class Generator {
 public:
  Generator() : document_(json::parse(kFrame).as_object()) {
    const auto values_of = [&](const char* name) -> json::array& {
      return schemas()[name].at("x-extensible-enum").as_array();
    };
    for (const Class cls : kAllClasses) values_of("Class").emplace_back(NameOf(cls));
    for (uint8_t code = 0; code <= static_cast<uint8_t>(Code::kSystem); ++code) {
      values_of("Code").emplace_back(TraitsOf(Code{code}).name);
    }
    SchemaOf(ShapeOf<protocol::Problem>(), {}, false);
  }

  void Add(const Route& route) {
    json::object operation = {{"operationId", route.id}, {"summary", route.summary}};
    json::array& tags = operation["tags"].emplace_array();
    if (May(Principal::Operator(), route.permission)) tags.emplace_back("admin.sock");
    if (May(Principal::Agent({}), route.permission)) tags.emplace_back("agent.sock");
    if (May(Principal::User(1, ""), route.permission)) tags.emplace_back("users");
    AddRequest(route, operation);
    const Shape reply = route.reply_shape();
    json::object content;
    content[reply.type == "string" ? "text/plain" : "application/json"] =
        Media(SchemaOf(reply, {}, false));
    if (!route.streamed_schema.empty()) {
      content["application/x-ndjson"] =
          Media(Reference(fmt::format("schemas/{}", route.streamed_schema)));
    }
    operation["responses"] =
        json::object{{"200", json::object{{"description", "Success."}, {"content", content}}},
                     {"default", Reference("responses/Problem")}};
    std::string method(route.method);
    for (char& letter : method) letter = static_cast<char>(std::tolower(letter));
    json::object& paths = document_["paths"].as_object();
    paths.emplace(route.path, json::object()).first->value().as_object()[method] = operation;
  }

  std::string Text() const { return json::serialize(document_) + "\n"; }

 private:
  json::object& schemas() { return document_["components"].at("schemas").as_object(); }
  static json::object Media(json::object schema) { return {{"schema", std::move(schema)}}; }

  json::object SchemaOf(const Shape& shape, const protocol::Values& values, bool nullable) {
    if (!shape.element.empty()) {
      json::object schema = {{"type", shape.type}};
      schema[shape.type == "array" ? "items" : "additionalProperties"] =
          SchemaOf(shape.element[0], values, false);
      if (values.least != 0) schema["minItems"] = values.least;
      return schema;
    }
    if (shape.name.empty()) return ScalarSchema(shape, values, nullable);
    json::object schema = StructSchema(shape, false);
    schemas()[shape.name] = std::move(schema);
    return Reference(fmt::format("schemas/{}", shape.name));
  }

  json::object FieldSchema(const Shape& owner, const Shape& field, bool in_request) {
    const protocol::Note note = NoteOn(owner, field.field);
    json::object schema =
        SchemaOf(field, note.values, !in_request && field.optional && !field.omitted_if_empty);
    if (!note.text.empty()) schema["description"] = note.text;
    if (in_request && !field.initial.is_null()) schema["default"] = field.initial;
    return schema;
  }

  json::object StructSchema(const Shape& shape, bool in_request) {
    json::object properties;
    json::array required;
    for (const Shape& field : shape.fields) {
      properties[field.field] = FieldSchema(shape, field, in_request);
      if (in_request ? field.type == "string" && !field.optional : !field.omitted_if_empty) {
        required.emplace_back(field.field);
      }
    }
    json::object schema = {{"type", "object"}, {"required", required}, {"properties", properties}};
    if (in_request) schema["additionalProperties"] = false;
    if (const std::string_view text = NoteOn(shape, "").text; !text.empty())
      schema["description"] = text;
    return schema;
  }

  void AddRequest(const Route& route, json::object& operation) {
    Shape request = route.request_shape();
    json::array parameters;
    std::erase_if(request.fields, [&](const Shape& field) {
      const bool in_path = field.field == protocol::PathField(route.path);
      if (!in_path && route.method == "POST") return false;
      parameters.push_back(json::object{{"name", field.field},
                                        {"in", in_path ? "path" : "query"},
                                        {"required", in_path},
                                        {"schema", FieldSchema(request, field, true)}});
      return true;
    });
    if (route.changes) parameters.push_back(Reference("parameters/IdempotencyKey"));
    if (!parameters.empty()) operation["parameters"] = std::move(parameters);
    if (request.fields.empty()) return;
    const json::object body = StructSchema(request, true);
    operation["requestBody"] =
        json::object{{"required", !body.at("required").as_array().empty()},
                     {"content", json::object{{"application/json", Media(body)}}}};
  }

  json::object document_;
};

}  // namespace

const std::string& OpenApiText() {
  static const std::string kText = [] {
    Generator generator;
    for (const Route& route : AllRoutes()) generator.Add(route);
    return generator.Text();
  }();
  return kText;
}

}  // namespace capfence
