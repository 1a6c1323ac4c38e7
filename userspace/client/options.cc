#include <cstdlib>

#include "client/internals.h"

namespace capfence::v1 {
namespace {

// Copies of Options share their settings, so a change makes new ones.
template <typename Field, typename Value>
std::shared_ptr<const void> Changed(const Options& options, Field Settings::* field, Value value) {
  auto settings = std::make_shared<Settings>(Internals::SettingsOf(options));
  (*settings).*field = std::move(value);
  return settings;
}

}  // namespace

Options::Options() {
  const char* run_dir = secure_getenv("CAPFENCE_RUN_DIR");
  settings_ = std::make_shared<Settings>(
      Settings{.run_dir = run_dir != nullptr && *run_dir != '\0' ? run_dir : "/run/capfence"});
  if (const char* host = secure_getenv("CAPFENCE_SOCKET"); host != nullptr) Socket(host);
}

Options& Options::RunDir(std::string path) {
  settings_ = Changed(*this, &Settings::run_dir, std::move(path));
  return *this;
}

Options& Options::Socket(std::string path) {
  settings_ = Changed(*this, &Settings::socket, std::move(path));
  return *this;
}

Options& Options::Patience(std::chrono::milliseconds patience) {
  settings_ = Changed(*this, &Settings::patience, patience);
  return *this;
}

Options& Options::Timeout(std::chrono::milliseconds timeout) {
  settings_ = Changed(*this, &Settings::timeout, timeout);
  return *this;
}

Options& Options::OnWait(Observer observer) {
  settings_ = Changed(*this, &Settings::observer, std::move(observer));
  return *this;
}

}  // namespace capfence::v1

std::optional<capfence::VsockAddress> capfence::HostOfGuest() {
  return ParseVsock(v1::Internals::SettingsOf(v1::Options()).socket);
}
