#include "models/trainer.h"

#include <iostream>
#include <iterator>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "client/core.h"
#include "membership/cluster_address.h"
#include "models/serialize.h"

namespace gradwell {

// Reads its job from standard input, and prints lines of "ROWS LOSS": what it has trained on since
// the line before.
void TrainerCommand(Flags& flags) {
  std::string fixed;
  flags.Text("--fixed-servers ADDRESS", fixed,
             "In place of those in the store that GRADWELL_CLUSTER names");
  flags.Parse();
  const TrainingJob job = DecodeJob(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  ClientSetup setup = ClientSetup::For({});
  if (!fixed.empty()) setup.fixed_servers = FixedServersOf(fixed);

  size_t rows = 0;
  double loss = 0;
  Clock::time_point last_report = Clock::now();
  // A stream's next batch may be long in coming.
  const Seconds interval(job.followed ? 0 : 0.05);
  const auto report = [&] {
    PrintNow(fmt::format("{} {}", std::exchange(rows, 0), std::exchange(loss, 0)));
    last_report = Clock::now();
  };
  const Client client = ClientCore::Connect(setup, {.timeout = std::nullopt});
  RunTrainer(client, job, [&](size_t batch_rows, double batch_loss) {
    client.Log({{"loss", job.loss_scale() * batch_loss / static_cast<double>(batch_rows)}});
    rows += batch_rows;
    loss += batch_loss;
    if (Since(last_report) >= interval) report();
  });
  report();
}

}  // namespace gradwell
