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

}  // namespace

DenialContext ContextOf(const Graph& graph, const Sandbox& sandbox, const Grant& denied) {
  DenialContext context;
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->revoked() && held->revoked_at != sandbox.destroyed_at) continue;
    // A program must be readable too.
    const bool bears =
        held->cls == denied.cls || (denied.cls == Class::kFsExec && held->cls == Class::kFsRead);
    context.left_out = context.left_out ||
                       (bears && !Contains(held->scopes, denied.scope) &&
                        Contains(MakeScopeSet(held->cls, held->scopes.allow, {}), denied.scope));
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
