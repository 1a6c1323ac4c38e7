// Settings for a build with CAPFENCE_SANITIZE. They are compiled in, since the broker and many
// tests start programs with an environment of their own. Each library has a copy, so they are weak.
#include <sys/prctl.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the runtimes' names.
extern "C" {

[[gnu::weak, gnu::no_sanitize_thread]] const char* __tsan_default_options() {
  return "halt_on_error=1";
}

[[gnu::weak, gnu::no_sanitize_address]] const char* __ubsan_default_options() {
  return "print_stacktrace=1";
}

// The leak check traces the process, which one that has changed its user may not do to itself.
[[gnu::weak]] int __lsan_is_turned_off() { return prctl(PR_GET_DUMPABLE) == 1 ? 0 : 1; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
