#include "base/problem.h"

#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace capfence {

namespace json = boost::json;

void AddFacts(json::object& object, const std::vector<Fact>& facts) {
  for (const Fact& fact : facts) {
    if (const auto* list = std::get_if<std::vector<std::string>>(&fact.value)) {
      object[fact.name] = json::array(list->begin(), list->end());
    } else if (const auto* text = std::get_if<std::string>(&fact.value)) {
      object[fact.name] = *text;
    } else {
      object[fact.name] = std::get<uint64_t>(fact.value);
    }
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
