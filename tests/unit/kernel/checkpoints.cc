#include "tests/unit/kernel/checkpoints.h"

#include <utility>

#include "base/checkpoint.h"

namespace capfence {
namespace {

std::function<void(std::string_view)> action;
bool acting = false;

}  // namespace

void Checkpoint(std::string_view step) {
  if (!action || std::exchange(acting, true)) return;
  action(step);
  acting = false;
}

AtCheckpoints::AtCheckpoints(std::function<void(std::string_view)> act) {
  action = std::move(act);
  acting = false;
}

AtCheckpoints::~AtCheckpoints() { action = nullptr; }

bool CrashAt(int count, const std::function<void()>& work) {
  struct Crash {};
  const AtCheckpoints crash([&count](std::string_view) {
    if (count-- == 0) throw Crash();
  });
  try {
    work();
  } catch (const Crash&) {
    return true;
  }
  return false;
}

}  // namespace capfence
