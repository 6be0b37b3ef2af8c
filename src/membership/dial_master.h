#pragma once

#include "net/credentials.h"
#include "net/frame_stream.h"
#include "records/records.h"
#include "wire/tasks.pb.h"

namespace gradwell {

// Connects, and sends the hello with the master's id and this process's pass.
FrameStream DialMaster(const Member& master, const Credentials& credentials,
                       wire::TrainerHello hello, Waiter& waiter, const Waiter::Subject& subject);

}  // namespace gradwell
