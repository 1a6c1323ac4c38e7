#include "cli/output/cap_views.h"

#include <map>
#include <set>

#include "base/text.h"
#include "cli/output/report.h"

namespace capfence::cli {
namespace {

bool Learns(const v1::Capability& capability) { return capability.holder_mode() == "learn"; }

// No name has a space, so none can pass for this mark.
std::string HolderText(const v1::Capability& capability) {
  return capability.holder() + (Learns(capability) ? " (learning)" : "");
}

// A tree that may be written has dozens of exceptions, which `cap show` lists.
std::string ScopesText(const v1::Capability& capability) {
  constexpr size_t kMostShown = 8;
  std::string text = capability.base() ? "(base)" : Join(capability.scopes());
  const v1::Strings except = capability.except();
  if (except.empty()) return text;
  if (except.size() > kMostShown && capability.class_name() == "fs:write")
    return fmt::format("{} except {} paths and names", text, except.size());
  return text + " except " + Join(except);
}

Table Headed() {
  Table table;
  table.Add({"ID", "HOLDER", "CLASS", "EPOCH", "STATE", "SCOPES"}, Tone::kStrong);
  return table;
}

std::vector<Cell> Row(const v1::Capability& capability, const std::string& branch = "") {
  const std::string scopes = ScopesText(capability);
  return {{branch + capability.id()},
          {HolderText(capability), Learns(capability) ? Tone::kWarning : Tone::kPlain},
          {capability.class_name()},
          {std::to_string(capability.epoch())},
          {capability.state(), ToneOf("state", capability.state())},
          {scopes.empty() ? "-" : scopes}};
}

// The children of each id, oldest first. Those whose parents are not listed are under "".
using Forest = std::map<std::string, Capabilities>;

Forest ForestOf(const Capabilities& capabilities) {
  std::set<std::string> ids;
  for (const v1::Capability& capability : capabilities) ids.insert(capability.id());
  Forest forest;
  for (const v1::Capability& capability : capabilities) {
    const std::string parent = capability.parent().value_or("");
    forest[ids.contains(parent) ? parent : ""].push_back(capability);
  }
  return forest;
}

void DrawChildren(const Forest& forest, const v1::Capability& parent, const std::string& indent,
                  Table& table) {
  const auto children = forest.find(parent.id());
  if (children == forest.end()) return;
  for (const v1::Capability& child : children->second) {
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
std::string Label(const v1::Capability& capability) {
  constexpr size_t kColumns = 48;
  constexpr size_t kMostBytes = 1024;
  std::string label;
  for (const std::string& text : {capability.id(), Printable(HolderText(capability)),
                                  fmt::format("{}, epoch {}, {}", capability.class_name(),
                                              capability.epoch(), capability.state()),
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
  Table table = Headed();
  for (const v1::Capability& capability : capabilities) table.AddCells(Row(capability));
  return table.Render();
}

std::string TreeOf(const Capabilities& capabilities) {
  Forest forest = ForestOf(capabilities);
  const Capabilities roots = std::move(forest[""]);
  forest.erase("");
  Table table = Headed();
  for (const v1::Capability& root : roots) {
    table.AddCells(Row(root));
    DrawChildren(forest, root, "", table);
  }
  return table.Render();
}

std::string DotOf(const Capabilities& capabilities) {
  std::string dot =
      "digraph capabilities {\n  rankdir=LR;\n  node [shape=box, fontname=monospace];\n";
  for (const v1::Capability& capability : capabilities) {
    dot += fmt::format("  \"{}\" [label=\"{}\"{}{}];\n", DotText(capability.id()),
                       Label(capability), capability.state() == "live" ? "" : ", style=dashed",
                       Learns(capability) ? ", color=orange" : "");
  }
  for (const auto& [parent, children] : ForestOf(capabilities)) {
    if (parent.empty()) continue;
    for (const v1::Capability& child : children) {
      dot += fmt::format("  \"{}\" -> \"{}\";\n", DotText(parent), DotText(child.id()));
    }
  }
  return dot + "}\n";
}

}  // namespace capfence::cli
