// Descriptors that the loop watches for as long as a handle to them is kept.
#pragma once

#include <functional>
#include <memory>

#include "base/fd.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): it is Asio's.
}

namespace capfence {

using Watch = std::shared_ptr<void>;

// Each takes the descriptor, and closes it with the handle. The callback may drop the handle.
Watch WatchInput(boost::asio::io_context& io, Fd fd, std::function<void(int fd)> on_readable);
Watch WatchListener(boost::asio::io_context& io, Fd listener,
                    std::function<void(Fd connection)> on_connection);

}  // namespace capfence
