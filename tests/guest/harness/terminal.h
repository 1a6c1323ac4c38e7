// A pty, at whose keyboard the test sits.
#pragma once

#include <fcntl.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "base/files.h"
#include "tests/guest/harness/process.h"

namespace capfence::test {

class Terminal {
 public:
  Terminal()
      : master_(Checked(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "open a pty")),
        path_(ptsname(master())) {
    Checked(unlockpt(master()), "unlock a pty");
    slave_.Reset(Checked(open(path_.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC), "open " + path_));
  }

  int master() const { return master_.get(); }
  int slave() const { return slave_.get(); }
  const std::string& path() const { return path_; }

  void Type(std::string_view keys) const { Checked(WriteAll(master(), path_, keys)); }

  // Returns what was shown since the last call, up to the end of `text`.
  std::string ReadUntil(std::string_view text) const {
    std::string shown;
    while (!shown.ends_with(text)) {
      AwaitReadable(master(), fmt::format("\"{}\" after: {}", text, shown));
      char byte = 0;
      Checked(read(master(), &byte, 1), "read " + path_);
      shown += byte;
    }
    return shown;
  }

 private:
  Fd master_;
  std::string path_;
  Fd slave_;
};

}  // namespace capfence::test
