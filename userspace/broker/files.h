// Reads or writes a host file for a microVM's guest. The process is a task of the guest's sandbox
// by then, so it is the hooks that judge and record.
#pragma once

#include <string>

namespace capfence::broker {

void ServeFile(int guest, const std::string& agent_socket);

}  // namespace capfence::broker
