// Text for people, and errors as text and as JSON. What is formatted here is safe for a terminal.
#pragma once

#include <boost/json/object.hpp>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/output/table.h"
#include "protocol/common.h"

namespace capfence::cli {

// A command's result: `object` is printed with --json, and `text` without.
struct Report {
  boost::json::object object;
  std::string text;
  int exit_status = 0;
  bool printed = false;  // The command has written its own output, so neither is printed.
};

std::string Join(const std::vector<std::string>& items, std::string_view separator = ", ");

// "1 sandbox", "2 sandboxes".
std::string Count(uint64_t count, std::string_view one, std::string_view many);

// The colour for a value of the field `key`.
Tone ToneOf(std::string_view key, std::string_view value);

// A line for each of `keys` that has something to show.
std::string ShowFields(const boost::json::object& object,
                       std::initializer_list<std::string_view> keys);

// A row for each object in the list `list`, under the keys in capitals.
std::string ShowList(const boost::json::object& reply, std::string_view list,
                     std::initializer_list<std::string_view> keys);

// Text of many lines, which keeps its line ends and tabs.
std::string ShowDocument(std::string_view text);

// The lines that follow the report of a change that can take access away: which processes it has
// paused, and which hosts of a fleet have committed it. Empty if there is nothing to say.
std::string CommitText(const protocol::Committed& reply);
std::string CommitText(const protocol::FleetCommitted& reply);

std::string JsonLine(const boost::json::object& object);

// Neither form repeats a token, wherever in the command line it was put by mistake.
boost::json::object ErrorObject(const Error& error);
std::string ErrorLine(const Error& error);

// Unbuffered, so that a failed write is seen and a reader of `audit --follow` never waits.
Result<> Print(std::string_view text);
void PrintToStderr(std::string_view text);

// As JSON on standard output, or as a line on standard error.
void PrintError(const Error& error, bool as_json);

}  // namespace capfence::cli
