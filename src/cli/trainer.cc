#include "models/trainer.h"

#include <iostream>
#include <iterator>

#include "base/clock.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "models/serialize.h"

namespace gradwell {

// Reads its job from standard input, and prints lines of "ROWS LOSS": what it has trained on since
// the line before.
void TrainerCommand(Flags& flags) {
  std::string cluster;
  uint32_t index = 0;
  flags.Text("--cluster ADDRESS", cluster, "The servers");
  flags.Count("--index N", index, 0, UINT32_MAX, "Which trainer this is");
  flags.Parse();
  const Job job = DecodeJob(std::string(std::istreambuf_iterator<char>(std::cin), {}));

  size_t rows = 0;
  double loss = 0;
  Clock::time_point last_report = Clock::now();
  const auto report = [&] {
    Print("{} {}\n", std::exchange(rows, 0), std::exchange(loss, 0));
    FlushResults();
    last_report = Clock::now();
  };
  const Client client =
      Client::Connect(cluster, {.timeout = std::nullopt, .check_interrupt = ThrowIfInterrupted});
  RunTrainer(client, job, index, [&](size_t batch_rows, double batch_loss) {
    ThrowIfInterrupted();
    rows += batch_rows;
    loss += batch_loss;
    if (Since(last_report) > Seconds(0.05)) report();
  });
  report();
}

}  // namespace gradwell
