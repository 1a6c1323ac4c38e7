#include "cli/flags/secret_value.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "graph/vault.h"

namespace capfence::cli {

Result<std::string> CleanSecretValue(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::string value;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    const size_t low = text.front() == '\xff' ? 0 : 1;
    for (size_t i = 2; i + 1 < text.size(); i += 2)
      value += text[i + 1 - low] == 0 ? text[i + low] : '\xff';
  } else {
    value = text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
  }
  value.erase(value.find_last_not_of(kSpace) + 1);
  value.erase(0, value.find_first_not_of(kSpace));
  if (value.empty())
    return Fail(Code::kBadRequest, "the value comes from standard input, which is empty");
  CF_TRY(CheckSecretValue(value));
  return value;
}

Result<std::string> ReadSecretValue(std::string_view name) {
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return FailErrno("forbid core dumps");
  if (isatty(STDIN_FILENO) == 0)
    return ReadAll(STDIN_FILENO, "standard input", 4 * kLongestSecret).and_then(CleanSecretValue);
  const char* typed =
      getpass(fmt::format("Value of {} (it is not shown): ", Printable(name)).c_str());
  if (typed == nullptr) return FailErrno("read the terminal");
  // The terminal drops the rest of a longer line, with no error.
  constexpr size_t kLongestLine = 4095;
  if (std::string_view(typed).size() >= kLongestLine)
    return Fail(Code::kBadRequest, "the terminal has cut the value short: pipe it in");
  return CleanSecretValue(typed);
}

}  // namespace capfence::cli
