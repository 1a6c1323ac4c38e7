// The launcher's side of the kernel: how a process gets into a sandbox. It needs no
// privilege: see capfence/inside.h.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"

namespace capfence {

// What the daemon answers to a launch request.
struct Ticket {
  uint32_t pass = 0;
  uint64_t sandbox_id = 0;
  uint32_t slot = 0;
  uint64_t epoch = 0;
};

// Sets no_new_privs, hands the open files behind `fds` to the sandbox, and tags the calling thread,
// for good. False, with nothing tagged, if the ticket has gone out of date: ask for another. With
// `awaited`, nothing is enforced on a task until it executes the program that is open there.
Result<bool> EnterSandbox(const Ticket& ticket, std::span<const int> fds, int awaited = -1);

// The same for a container's runtime, which is root. It loads `filter` too, and sets no
// no_new_privs, which is the container's to choose.
Result<bool> EnterAsRuntime(const Ticket& ticket, std::span<const int> fds,
                            const std::string& filter);

// For a task that is tagged already, and has one thread: moves it into a sandbox beneath its own.
Result<bool> EnterDescendant(const Ticket& ticket);

// Gives up, for this process and all it executes, each privilege that reaches outside a sandbox.
// What root needs to own files, change user and use raw sockets is kept.
Result<> DropPrivileges();

// Switches to this uid and gid permanently, and drops the supplementary groups.
Result<> BecomeIds(uint32_t uid, uint32_t gid);

// Sets no_new_privs and loads a filter from CompileFilter.
Result<> LoadFilter(const std::string& filter);

}  // namespace capfence
