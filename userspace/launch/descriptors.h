// Which open files a launched command gets.
#pragma once

#include <set>
#include <vector>

#include "base/error.h"

namespace capfence::launch {

// Call this first in main. It fills whichever of 0, 1 and 2 is closed, so that nothing we open is
// taken for a standard stream. The fillers can't be read or written, and no command gets them.
void ReserveStandardDescriptors();

// Whether `fd` came from the process that executed this program.
bool IsInherited(int fd);

// The inherited standard streams and `extra`, in rising order.
std::vector<int> DescriptorsToKeep(std::set<int> extra);

// `kept` is in rising order.
Result<> CloseAllBut(const std::vector<int>& kept);

}  // namespace capfence::launch
