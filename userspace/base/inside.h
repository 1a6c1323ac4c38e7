#pragma once

namespace capfence {

// Whether the hooks have this thread tagged. Asking leaves no record, and needs no environment.
bool IsInSandbox();

}  // namespace capfence
