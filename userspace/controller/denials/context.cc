#include "controller/denials/context.h"

namespace capfence {
namespace {

// As `config.json.lock` and `config.json.1234.tmp` are of `config.json`.
bool IsSiblingOf(const Scope& object, const Scope& scope) {
  const auto* sibling = std::get_if<PathScope>(&object);
  const auto* file = std::get_if<PathScope>(&scope);
  return sibling != nullptr && file != nullptr && !file->prefix &&
         sibling->path.size() > file->path.size() && sibling->path.starts_with(file->path) &&
         sibling->path[file->path.size()] == '.' &&
         sibling->path.find('/', file->path.size()) == std::string::npos;
}

// What a sandbox held when it ended does too.
bool Counts(const Capability& held, const Sandbox& sandbox) {
  return !held.revoked() || held.revoked_at == sandbox.destroyed_at;
}

// By an exception of its own, or else of the nearest sandbox above whose grants cover the object.
bool IsLeftOut(const Graph& graph, const Sandbox& sandbox, const Grant& denied) {
  bool is_held = false;
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    // A program must be readable too.
    const bool bears =
        held->cls == denied.cls || (denied.cls == Class::kFsExec && held->cls == Class::kFsRead);
    if (!bears || !Counts(*held, sandbox) ||
        !Contains(MakeScopeSet(held->cls, held->scopes.allow, {}), denied.scope))
      continue;
    if (!Contains(held->scopes, denied.scope)) return true;
    is_held = true;
  }
  const Sandbox* parent = graph.KnownSandbox(sandbox.parent);
  return !is_held && parent != nullptr && IsLeftOut(graph, *parent, denied);
}

}  // namespace

DenialContext ContextOf(const Graph& graph, const Sandbox& sandbox, const Grant& denied) {
  DenialContext context{.left_out = IsLeftOut(graph, sandbox, denied)};
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (!Counts(*held, sandbox)) continue;
    context.own_server =
        context.own_server ||
        (held->cls == Class::kNetBind && denied.cls == Class::kNetConnect &&
         std::holds_alternative<NetScope>(denied.scope) && Contains(held->scopes, denied.scope));
    if (held->cls != Class::kFsWrite || denied.cls != Class::kFsWrite) continue;
    for (const Scope& scope : held->scopes.allow) {
      if (IsSiblingOf(denied.scope, scope)) context.saved_file = std::get<PathScope>(scope).path;
    }
  }
  return context;
}

}  // namespace capfence
