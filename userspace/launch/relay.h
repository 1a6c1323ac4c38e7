// Joins two connections, for `capfence proxy` and --publish.
#pragma once

namespace capfence::launch {

// Copies both ways until both have ended. If either fails, `near` is reset when it is closed, so
// that its client doesn't take that for a proper end.
void Relay(int near, int far);

}  // namespace capfence::launch
