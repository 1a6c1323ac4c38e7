// Passes a capability to a sandbox, and re-mints the token if that sandbox is of another epoch.
//
//   delegate RECEIVER <token.txt
#include <capfence/v1/client.h>

#include <iostream>
#include <string>

namespace cf = capfence::v1;

namespace {

// Another roll can come between the re-mint and the next try, so this is a loop with an end.
cf::Result<cf::Capability> HandOver(const cf::Client& client, std::string token,
                                    const std::string& receiver) {
  for (int tries_left = 2;; --tries_left) {
    auto child = client.Delegate(cf::Delegation(token, receiver));
    if (!child.FailedWith(cf::code::kEpochMismatch) || tries_left == 0) return child;
    std::cout << "re-minting from epoch " << child.error().token_epoch().value_or(0) << " to "
              << child.error().receiver_epoch().value_or(0) << '\n';
    auto fresh = client.Remint(token, receiver);
    if (!fresh) return fresh;
    token = fresh->token().value_or("");
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string token;
  if (argc != 2 || !(std::cin >> token)) {
    std::cerr << "usage: delegate RECEIVER <token.txt\n";
    return 2;
  }
  try {
    const cf::Capability child = HandOver(cf::Client(), token, argv[1]).value();
    // The receiver's epoch may allow less than was granted.
    std::cout << child.id() << " can use:";
    for (const std::string& scope : child.usable()) std::cout << ' ' << scope;
    std::cout << '\n';
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
