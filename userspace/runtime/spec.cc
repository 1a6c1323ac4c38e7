#include "runtime/spec.h"

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/json/parse.hpp>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"

namespace capfence::runtime {
namespace {

namespace json = boost::json;

// podman's --annotation splits at commas by itself, so spaces separate too.
protocol::Strings ItemsOf(const std::string& value) {
  protocol::Strings items;
  boost::split(items, value, boost::is_any_of(", \t\r\n"));
  std::erase(items, "");
  return items;
}

Result<> ReadAnnotation(std::string_view name, const std::string& value,
                        protocol::ContainerRequest& request) {
  const protocol::Strings items = ItemsOf(value);
  if (name == "profile" || name == "connect" || name == "secret") {
    (name == "profile"   ? request.profiles
     : name == "connect" ? request.connect
                         : request.secrets) = items;
  } else if (name != "sandbox" && name != "group") {
    return Fail(
        Code::kBadRequest,
        "there is no annotation {}: after {} comes sandbox, profile, group, connect or secret",
        Quote(std::string(kOurAnnotations).append(name)), kOurAnnotations);
  } else if (items.size() > 1) {
    return Fail(Code::kBadRequest, "{}{} takes one name, not {}", kOurAnnotations, name,
                Quote(value));
  } else if (!items.empty()) {
    (name == "sandbox" ? request.sandbox : request.group) = items.front();
  }
  return {};
}

}  // namespace

Result<json::object> ReadJsonObject(const std::string& path) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  CF_ASSIGN(const std::string text, ReadFile(path, kMostBytes));
  json::error_code error;
  json::value value = json::parse(text, error);
  if (value.is_object()) return std::move(value.get_object());
  return Fail(Code::kBadRequest, "{} is no JSON object{}", Quote(path),
              error ? ": " + error.message() : "");
}

const json::value& FieldIn(const json::value& object, std::string_view key) {
  static const json::value kAbsent;
  const json::value* field = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  return field != nullptr ? *field : kAbsent;
}

std::string TextIn(const json::value& object, std::string_view key) {
  const json::value& field = FieldIn(object, key);
  return field.is_string() ? std::string(field.get_string()) : "";
}

const json::array& ListIn(const json::value& object, std::string_view key) {
  static const json::array kEmpty;
  const json::value& field = FieldIn(object, key);
  return field.is_array() ? field.get_array() : kEmpty;
}

json::array& ListAt(json::object& object, std::string_view key) {
  json::value& field = object[key];
  return field.is_array() ? field.get_array() : field.emplace_array();
}

json::object& ObjectAt(json::object& object, std::string_view key) {
  json::value& field = object[key];
  return field.is_object() ? field.get_object() : field.emplace_object();
}

Result<> CheckEnforceable(const json::value& spec) {
  const auto is_new_mounts = [](const json::value& space) {
    return TextIn(space, "type") == "mount" && TextIn(space, "path").empty();
  };
  if (std::ranges::none_of(ListIn(FieldIn(spec, "linux"), "namespaces"), is_new_mounts))
    return Fail(Code::kBadRequest, "a container needs a new mount namespace of its own");
  // With these crun runs the workload in its own process, and never executes a program.
  for (const char* name : {"run.oci.handler", "module.wasm.image/variant"}) {
    if (!FieldIn(FieldIn(spec, "annotations"), name).is_null())
      return Fail(Code::kBadRequest, "a container with the annotation {} can't be enforced", name);
  }
  return {};
}

// An image can give podman any annotation, so Kubernetes' own count only in containerd's namespace
// for it. A pod's pause container gets the pod's annotations too, and needs nothing.
Result<> ReadAnnotations(const json::value& spec, const std::string& bundle,
                         protocol::ContainerRequest& request) {
  const json::value& all = FieldIn(spec, "annotations");
  if (!all.is_object()) return {};
  if (std::filesystem::path(bundle).parent_path().filename() == "k8s.io") {
    request.kubernetes_namespace = TextIn(all, "io.kubernetes.cri.sandbox-namespace");
    if (TextIn(all, "io.kubernetes.cri.container-type") == "sandbox") return {};
  }
  for (const auto& annotation : all.get_object()) {
    const std::string_view key = annotation.key();
    if (key.starts_with("capfence.io/") || key.starts_with("io.capfence/"))
      return Fail(Code::kBadRequest, "there is no annotation {}: capfence's start with {}",
                  Quote(key), kOurAnnotations);
    if (key.starts_with(kOurAnnotations))
      CF_TRY(ReadAnnotation(key.substr(kOurAnnotations.size()), TextIn(all, key), request));
  }
  return {};
}

}  // namespace capfence::runtime
