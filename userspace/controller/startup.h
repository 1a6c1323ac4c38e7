// Starts the controller on the running kernel. Whatever fails, the old hooks or the new go on
// enforcing.
#pragma once

#include <memory>

#include "controller/bpf_kernel.h"
#include "controller/controller.h"

namespace capfence {

struct StartOptions {
  std::string state_dir;
  std::string pin_dir;
  Limits limits;
  KernelLimits kernel_limits;
  std::string scratch_dir;
  std::vector<std::string> private_folders;  // No sandbox reaches these, whatever it holds.
  std::string run_dir;
  std::string spare_mark;   // Where the store keeps a second copy of its high-water mark.
  std::string secrets_key;  // A file that the operator provides, or empty.
};

// Each part refers to those above it.
struct ControlPlane {
  std::unique_ptr<HostResources> resources;
  std::unique_ptr<State> state;
  std::unique_ptr<BpfKernel> kernel;
  std::unique_ptr<Controller> controller;
};

// Attaches the hooks, proves one denial, and reconciles the maps with the store.
Result<ControlPlane> StartControlPlane(const StartOptions& options, EventSink& sink);

}  // namespace capfence
