#include "master/master.h"

#include "base/interrupt.h"
#include "base/standard_streams.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "monitor/dashboard.h"

namespace gradwell {

void MasterCommand(Flags& flags) {
  DaemonFlags daemon(flags);
  MasterOptions options;
  flags.Count("--servers N", options.servers, 1, kMaxShardCount,
              "Servers in a new cluster (default: 1)");
  flags.Count("--prefer-http-port PORT", daemon.endpoint.preferred_http_port, 1, UINT16_MAX,
              "Without --http, the port to take if it is free");
  AddMasterFlags(flags, options);
  flags.Parse();
  QueueStandardStreams();
  RequireStore(daemon.cluster);
  options.lease = daemon.membership.lease;
  options.ToSettings();
  AllowManyConnections();

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(std::nullopt, check_interrupt);
  const Credentials& credentials = daemon.membership.credentials = Credentials::Inherited();
  Endpoint endpoint = OpenEndpoint(daemon.endpoint, daemon.cluster, credentials, waiter);
  PrintNow(endpoint.frames.advertised.ToString());
  Membership membership(daemon.cluster, endpoint.Self(roles::kMaster), daemon.membership, waiter);
  Monitor monitor;
  const HttpServer::Attachment dashboard(
      *endpoint.http, [&] { return membership.WhyNotInContact(); },
      [&](Metrics& metrics) { monitor.Measure(*membership.roster(), metrics); },
      DashboardRoutes(membership, monitor));
  RunMaster(membership, endpoint.frames.listener, options, monitor, check_interrupt);
}

}  // namespace gradwell
