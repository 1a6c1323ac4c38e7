#include "base/problem.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "base/text.h"

namespace capfence {

namespace json = boost::json;

void AddFacts(json::object& object, const std::vector<Fact>& facts) {
  for (const Fact& fact : facts) {
    std::visit([&](const auto& value) { object[fact.name] = json::value_from(value); }, fact.value);
  }
}

std::string ProblemText(const Error& error) {
  const CodeTraits& traits = TraitsOf(error.code);
  json::object problem = {{"title", traits.name},
                          {"status", traits.http_status},
                          {"code", traits.name},
                          {"detail", RedactTokens(Printable(error.detail))},
                          {"retryable", traits.retryable}};
  AddFacts(problem, error.facts);
  return json::serialize(problem) + "\n";
}

}  // namespace capfence
