#include "base/worker.h"

#include <sys/eventfd.h>

#include <cerrno>

#include "base/fail.h"

namespace gradwell {

StopSignal::StopSignal() : event_(eventfd(0, EFD_CLOEXEC)) {
  if (!event_) FailWithErrno(errno, "cannot make an event descriptor");
}

void StopSignal::Raise() {
  raised_ = true;
  eventfd_write(event_.get(), 1);
}

void StopSignal::ThrowIfRaised() const {
  if (raised_) throw Stopped();
}

Worker::Worker(std::function<void(const StopSignal&)> work)
    : thread_([this, work = std::move(work)] {
        try {
          work(stop_);
        } catch (const StopSignal::Stopped&) {
          return;
        }
      }) {}

}  // namespace gradwell
