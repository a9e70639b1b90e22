#pragma once

#include "base/event/real_loop.h"

namespace boost::asio {
class io_context;
}  // namespace boost::asio

namespace mooring::base {

// The context that the loop's thread runs, for sockets that live on the loop.
boost::asio::io_context& IoContext(RealLoop& loop);

}  // namespace mooring::base
