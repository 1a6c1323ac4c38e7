// What the daemon's loop does between requests.
#pragma once

#include "controller/controller.h"

namespace capfence {

class Housekeeping {
 public:
  explicit Housekeeping(Controller& controller) : controller_(controller) {}

  void Tick();         // Several times a second.
  bool MoveDenials();  // One batch. Returns whether there were any.
  void Stop();
  void Warn(const Result<>& outcome);  // But not of the same thing twice in a row.

 private:
  void RestoreFiles();

  Controller& controller_;
  BootTime next_slow_tick_ = 0;
  Maps::Drift drift_;
  std::string last_warning_;
};

}  // namespace capfence
