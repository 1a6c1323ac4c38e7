// Puts a placeholder wherever a reply has a secret's value, however the reply is cut up.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace capfence::broker {

struct Swap {
  Swap(std::string value, std::string placeholder);

  std::string from;
  std::string to;
  bool has_punctuation;  // `from` has a character that few keys have.
};
using Swaps = std::vector<Swap>;

// Appends the value as it is, and as servers commonly encode what they echo: in either case, with
// percent escapes, in a JSON string, and in base64 at each alignment.
void AddSwapsFor(std::string_view value, std::string_view placeholder, Swaps& swaps);

class Redactor {
 public:
  // With `same_length`, a placeholder is cut or padded to the length of what it replaces.
  Redactor(std::shared_ptr<const Swaps> swaps, bool same_length)
      : swaps_(std::move(swaps)), same_length_(same_length) {}

  // It holds back an end of `bytes` that could be the start of a value.
  void Feed(std::string_view bytes, std::string& out) { Run(bytes, false, out); }
  void Flush(std::string& out) { Run("", true, out); }
  size_t held() const { return held_.size(); }

  // For a text that is complete in itself. It doesn't touch what is held.
  void Redact(std::string& text) const;

 private:
  void Run(std::string_view bytes, bool is_last, std::string& out);
  size_t StartOfHold(std::string_view bytes) const;

  std::shared_ptr<const Swaps> swaps_;
  bool same_length_;
  std::string held_;
};

}  // namespace capfence::broker
