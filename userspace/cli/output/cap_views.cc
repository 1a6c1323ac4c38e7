#include "cli/output/cap_views.h"

#include <map>
#include <set>

#include "base/text.h"
#include "cli/output/report.h"

namespace capfence::cli {
namespace {

bool Learns(const protocol::Capability& capability) { return capability.holder_mode == "learn"; }

// A sandbox's name can't contain a space, so none can imitate this mark.
std::string HolderText(const protocol::Capability& capability) {
  return capability.holder + (Learns(capability) ? " (learning)" : "");
}

// A tree that may be written has dozens of exceptions, which `cap show` lists.
std::string ScopesText(const protocol::Capability& capability) {
  constexpr size_t kMostShown = 8;
  std::string text = capability.base ? "(base)" : Join(capability.scopes);
  const protocol::Strings& except = capability.except;
  if (except.empty()) return text;
  if (except.size() > kMostShown && capability.cls == "fs:write")
    return fmt::format("{} except {} paths and names", text, except.size());
  return text + " except " + Join(except);
}

Table TableWithHeadings() {
  Table table;
  table.Add({"ID", "HOLDER", "CLASS", "EPOCH", "STATE", "SCOPES"}, Tone::kStrong);
  return table;
}

std::vector<Cell> Row(const protocol::Capability& capability, const std::string& branch = "") {
  const std::string scopes = ScopesText(capability);
  return {{branch + capability.id},
          {HolderText(capability), Learns(capability) ? Tone::kWarning : Tone::kPlain},
          {capability.cls},
          {std::to_string(capability.epoch)},
          {capability.state, ToneOf("state", capability.state)},
          {scopes.empty() ? "-" : scopes}};
}

// The children of each id, oldest first. Those whose parents are not listed are under "".
using Forest = std::map<std::string, Capabilities>;

Forest ForestOf(const Capabilities& capabilities) {
  std::set<std::string> ids;
  for (const protocol::Capability& capability : capabilities) ids.insert(capability.id);
  Forest forest;
  for (const protocol::Capability& capability : capabilities) {
    const std::string parent = capability.parent.value_or("");
    forest[ids.contains(parent) ? parent : ""].push_back(capability);
  }
  return forest;
}

void DrawChildren(const Forest& forest, const protocol::Capability& parent,
                  const std::string& indent, Table& table) {
  const auto children = forest.find(parent.id);
  if (children == forest.end()) return;
  for (const protocol::Capability& child : children->second) {
    const bool last = &child == &children->second.back();
    table.AddCells(Row(child, indent + (last ? "└─ " : "├─ ")));
    DrawChildren(forest, child, indent + (last ? "   " : "│  "), table);
  }
}

// In a label, Graphviz expands both backslash escapes and HTML entities.
std::string DotText(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return escaped;
}

// Graphviz refuses a string of more than 16 KiB, and a node that is too large to lay out.
std::string Label(const protocol::Capability& capability) {
  constexpr size_t kColumns = 48;
  constexpr size_t kMostBytes = 1024;
  std::string label;
  for (const std::string& text :
       {capability.id, Printable(HolderText(capability)),
        fmt::format("{}, epoch {}, {}", capability.cls, capability.epoch, capability.state),
        ScopesText(capability)}) {
    for (const std::string_view line : Wrap(text, kColumns)) {
      if (label.size() + line.size() > kMostBytes) return label + "(cut: see capfence cap show)\\l";
      if (!line.empty()) label += DotText(line) + "\\l";
    }
  }
  return label;
}

}  // namespace

std::string TableOf(const Capabilities& capabilities) {
  Table table = TableWithHeadings();
  for (const protocol::Capability& capability : capabilities) table.AddCells(Row(capability));
  return table.Render();
}

std::string TreeOf(const Capabilities& capabilities) {
  Forest forest = ForestOf(capabilities);
  const Capabilities roots = std::move(forest[""]);
  forest.erase("");
  Table table = TableWithHeadings();
  for (const protocol::Capability& root : roots) {
    table.AddCells(Row(root));
    DrawChildren(forest, root, "", table);
  }
  return table.Render();
}

std::string DotOf(const Capabilities& capabilities) {
  std::string dot =
      "digraph capabilities {\n  rankdir=LR;\n  node [shape=box, fontname=monospace];\n";
  for (const protocol::Capability& capability : capabilities) {
    dot += fmt::format("  \"{}\" [label=\"{}\"{}{}];\n", DotText(capability.id), Label(capability),
                       capability.state == "live" ? "" : ", style=dashed",
                       Learns(capability) ? ", color=orange" : "");
  }
  for (const auto& [parent, children] : ForestOf(capabilities)) {
    if (parent.empty()) continue;
    for (const protocol::Capability& child : children) {
      dot += fmt::format("  \"{}\" -> \"{}\";\n", DotText(parent), DotText(child.id));
    }
  }
  return dot + "}\n";
}

}  // namespace capfence::cli
