// All that a test file needs to include.
#pragma once

#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include "tests/guest/harness/account.h"
#include "tests/guest/harness/daemon.h"
#include "tests/guest/harness/defaults.h"
#include "tests/guest/harness/process.h"
#include "tests/guest/harness/puppet.h"
#include "tests/guest/harness/sockets.h"

namespace capfence::test {

using ::testing::HasSubstr;
using ::testing::Not;

// Starts on first use. A daemon takes seconds to start under emulation, so most tests share this.
Daemon& SharedDaemon();

// A test starts with no sandboxes, no unread records, and a new epoch of kOpenNetwork.
class GuestTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Creates a sandbox, with a puppet in it.
  Puppet Start(const std::string& name, Fields options = {});

  Daemon& capfenced = SharedDaemon();
};

}  // namespace capfence::test
