// Minting and verifying a token, beside libmacaroons with a caveat for each of the same facts.
#include <benchmark/benchmark.h>
#include <macaroons.h>

#include <array>
#include <memory>

#include "graph/token.h"

namespace capfence {
namespace {

constexpr std::string_view kSecret = "0123456789abcdef0123456789abcdef";
constexpr std::array<std::string_view, 4> kCaveats = {"holder = 17", "class = net:connect",
                                                      "epoch = 41", "scope = 10.1.0.0/16:443"};

struct Ours {
  Ours() { keys.Add(1, kSecret); }

  // With the link that chains the scopes, which a re-mint does not need.
  std::string Mint() {
    capability.link = LinkOf(capability, {});
    return keys.Sign(ClaimsOf(capability, 41));
  }

  Keyring keys;
  Capability capability{
      .id = 0x5f0c2a9e41d7b386,
      .holder = 17,
      .cls = Class::kNetConnect,
      .scopes = {{*ParseScope(Class::kNetConnect, "10.1.0.0/16:443", Use::kAllow)}}};
};

using Macaroon = std::unique_ptr<macaroon, decltype(&macaroon_destroy)>;

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string MintMacaroon() {
  constexpr std::string_view kLocation = "capfence";
  constexpr std::string_view kId = "cap_5f0c2a9e41d7b386";
  macaroon_returncode error{};
  Macaroon made(macaroon_create(Bytes(kLocation), kLocation.size(), Bytes(kSecret), kSecret.size(),
                                Bytes(kId), kId.size(), &error),
                macaroon_destroy);
  for (const std::string_view caveat : kCaveats) {
    made.reset(macaroon_add_first_party_caveat(made.get(), Bytes(caveat), caveat.size(), &error));
  }
  std::string text(macaroon_serialize_size_hint(made.get()), '\0');
  macaroon_serialize(made.get(), text.data(), text.size(), &error);
  return text;
}

void MintOurs(benchmark::State& state) {
  Ours ours;
  while (state.KeepRunning()) benchmark::DoNotOptimize(ours.Mint());
}

void VerifyOurs(benchmark::State& state) {
  Ours ours;
  const std::string token = ours.Mint();
  while (state.KeepRunning()) {
    if (!ours.keys.Verify(token)) state.SkipWithError("the token does not verify");
  }
}

void MintTheirs(benchmark::State& state) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(MintMacaroon());
}

void VerifyTheirs(benchmark::State& state) {
  const std::string token = MintMacaroon();
  const std::unique_ptr<macaroon_verifier, decltype(&macaroon_verifier_destroy)> verifier(
      macaroon_verifier_create(), macaroon_verifier_destroy);
  macaroon_returncode error{};
  for (const std::string_view caveat : kCaveats) {
    macaroon_verifier_satisfy_exact(verifier.get(), Bytes(caveat), caveat.size(), &error);
  }
  while (state.KeepRunning()) {
    const Macaroon read(macaroon_deserialize(token.c_str(), &error), macaroon_destroy);
    if (!read || macaroon_verify(verifier.get(), read.get(), Bytes(kSecret), kSecret.size(),
                                 nullptr, 0, &error) != 0) {
      state.SkipWithError("the macaroon does not verify");
    }
  }
}

BENCHMARK(MintOurs)->Name("mint/capfence");
BENCHMARK(MintTheirs)->Name("mint/macaroons");
BENCHMARK(VerifyOurs)->Name("verify/capfence");
BENCHMARK(VerifyTheirs)->Name("verify/macaroons");

}  // namespace
}  // namespace capfence
