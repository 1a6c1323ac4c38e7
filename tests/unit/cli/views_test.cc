// Tables on a narrow screen, and the graph of capabilities through the real Graphviz.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <boost/json/parse.hpp>
#include <cstdio>

#include "base/fd.h"
#include "base/files.h"
#include "cli/output/cap_views.h"
#include "cli/output/table.h"
#include "client/internals.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(TableTest, WrapsToTheScreenAndSparesTheFirstColumn) {
  Table table;
  table.Add({"cap_0123456789abcdef", "/a/long/path/to/a/file except /a/b", "x"});
  EXPECT_EQ(table.Render({.width = 39}),
            "cap_0123456789abcdef  /a/long/path/t  x\n"
            "                      o/a/file\n"
            "                      except /a/b\n");
  EXPECT_EQ(table.Render({}), "cap_0123456789abcdef  /a/long/path/to/a/file except /a/b  x\n");
}

TEST(TableTest, NoWidthLosesTextOrOverflows) {
  Table table;
  table.Add({"ab", "漢字漢字漢字漢字漢字", "e\u0301e\u0301 zzzzzzzzzzzzzzzzzzzzzzzzz"});
  table.Add({"", "z"});
  for (size_t width = 10; width < 60; ++width) {
    const std::string text = table.Render({.width = width});
    EXPECT_EQ(std::ranges::count(text, 'z'), 26);
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) EXPECT_LE(Width(line), width) << text;
  }
  EXPECT_EQ(Width("漢e\u0301"), 3);
}

TEST(TableTest, ColourTakesNoRoomAndATokenStaysWhole) {
  Table table(LongWords::kKeep);
  table.AddCells({{"a", Tone::kGood}, {"cf1_0123456789abcdefghij"}});
  table.Add({"bb", "\x1b[31m"});
  EXPECT_EQ(table.Render({.width = 20, .colour = true}),
            "\x1b[32ma\x1b[0m   cf1_0123456789abcdefghij\nbb  \\x1b[31m\n");
}

protocol::Capability Node(std::string id, std::string parent, const std::string& scope,
                          std::string mode = "enforce") {
  return {.id = std::move(id),
          .parent = std::move(parent),
          .holder = "a/b",
          .holder_mode = std::move(mode),
          .cls = "fs:read",
          .scopes = {scope},
          .epoch = 7,
          .state = "live"};
}

v1::Object LayOut(const Capabilities& capabilities) {
  const Fd input(memfd_create("graph", 0));
  EXPECT_TRUE(WriteAll(input.get(), "the graph", DotOf(capabilities)));
  FILE* dot = popen(fmt::format("dot -Tjson /dev/fd/{}", input.get()).c_str(), "r");
  const std::string output = ReadAll(fileno(dot), "dot").value();
  EXPECT_EQ(pclose(dot), 0);
  return v1::Internals::Wrap(json::parse(output).as_object());
}

std::vector<std::string> DrawnText(const v1::Object& node) {
  std::vector<std::string> lines;
  for (const v1::Object& step : node.Children("_ldraw_")) {
    if (step.Text("op") == "T") lines.emplace_back(step.Text("text"));
  }
  return lines;
}

TEST(GraphTest, GraphvizDrawsEachDelegation) {
  const v1::Object graph =
      LayOut({Node("cap_1", "cap_unseen", "/"), Node("cap_2", "cap_1", "/srv")});
  const auto nodes = graph.Children("objects");
  const auto edges = graph.Children("edges");
  ASSERT_EQ(nodes.size(), 2);
  ASSERT_EQ(edges.size(), 1);
  EXPECT_THAT(DrawnText(nodes.at(edges[0].Number("head"))),
              ElementsAre("cap_2", "a/b", "fs:read, epoch 7, live", "/srv"));
}

TEST(GraphTest, WhatASandboxNamesStaysText) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"(/"]; x -> y; ")", R"(/"]; x -> y; ")"},
      {R"(/\N\G\l\)", R"(/\N\G\l\)"},
      {"/<b>&lt;&#10;{a|b}", "/<b>&lt;&#10;{a|b}"},
      {"/\n\x1b\xff", R"(/\x0a\x1b\xff)"},
      {"/" + std::string(20000, '&'), "(cut: see capfence cap show)"},
  };
  Capabilities capabilities;
  for (const auto& one : cases) {
    capabilities.push_back(Node(fmt::format("cap_{}", capabilities.size()), "", one.first));
  }
  const v1::Object graph = LayOut(capabilities);
  const auto nodes = graph.Children("objects");
  ASSERT_EQ(nodes.size(), cases.size());
  for (size_t i = 0; i < cases.size(); ++i)
    EXPECT_THAT(DrawnText(nodes[i]), Contains(cases[i].second));
}

TEST(GraphTest, EveryViewMarksAHolderThatLearns) {
  for (const auto view : {TableOf, TreeOf, DotOf}) {
    EXPECT_THAT(view({Node("cap_1", "", "/", "learn")}), HasSubstr("(learning)"));
    EXPECT_THAT(view({Node("cap_1", "", "/")}), testing::Not(HasSubstr("learn")));
  }
}

}  // namespace
}  // namespace capfence::cli
