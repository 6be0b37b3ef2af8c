#include "agent/agent.h"

#include "agent/api.h"
#include "agent/parting.h"
#include "agent/runner.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "base/machine_memory.h"
#include "base/parse.h"
#include "membership/signature.h"
#include "records/keys.h"
#include "server/registration.h"
#include "store/embedded.h"

namespace gradwell {
namespace {

// Hosts that each made a default token would otherwise run as separate fleets, unasked.
void CheckDefaultToken(const Membership& membership, Waiter& waiter) {
  const Token& token = membership.credentials().token;
  if (!token.is_default()) return;
  for (const Entry& entry : membership.store().List(keys::kAgents, waiter).entries) {
    if (!IsSignedBy(Decode<Member>(entry), token))
      Fail<WrongToken>("cannot join {}: {}", membership.address(), token.DescribeMismatch());
  }
}

// The last agent in this directory is dead, and so is all that it started. Its servers go first, so
// that none is ever listed with an agent that is not.
void ForgetPredecessor(const AgentOptions& options, uint64_t machine, Waiter& waiter) {
  const ClusterStore cluster(options.cluster, ClusterStore::IfAbsent::kCreate,
                             options.membership.store_timeout, options.membership.credentials,
                             waiter);
  Store& store = cluster.keys();
  ForgetMembers(
      store,
      [machine](const Member& member) { return member.agent && member.agent->machine == machine; },
      waiter);
  for (const Entry& entry : store.List(keys::kAgents, waiter).entries) {
    if (Decode<Member>(entry).machine.id == machine) store.RevokeLease(entry.lease, waiter);
  }
}

void Measure(const FleetView& view, Metrics& metrics) {
  metrics.Gauge("agents", "In the cluster.").Add(view.agents.size());
  std::map<JobState, size_t> counts;
  for (const std::shared_ptr<const Job>& job : view.jobs()) ++counts[job->state];
  metrics.Gauge("jobs", "In the cluster, by their state.");
  for (const JobState state : {JobState::kPending, JobState::kRunning, JobState::kSucceeded,
                               JobState::kFailed, JobState::kStopped})
    metrics.Add(counts[state], {{"state", LowerCase(NameOf(state))}});
}

class Agent {
 public:
  Agent(const std::string& executable, AgentOptions options,
        const std::function<void(std::string_view)>& announce)
      : options_(std::move(options)), home_(options_.state_directory, options_.cluster) {
    Listen();
    announce(self_.http);
    programs_ = {executable,
                 self_.id,
                 options_.endpoint,
                 options_.membership,
                 options_.memory_limit_bytes,
                 options_.spill_directory};
  }

  [[noreturn]] void Run() {
    // They start at once, and wait for this agent's record.
    for (uint32_t i = 0; i < options_.servers; ++i) StartOwnServer();
    const std::function<void()> supervise = [this] { supervisor_.Poll(Seconds(0)); };
    Waiter waiter = Waiter(std::nullopt, supervise).Outspoken();
    ForgetPredecessor(options_, home_.id(), waiter);
    try {
      Serve(Membership(options_.cluster, self_, options_.membership, waiter), waiter);
    } catch (const Interrupted&) {
      const std::vector<std::string> unsaved =
          PartFromJobs(options_.cluster, options_.membership, self_.id, embedded_.has_value());
      if (!embedded_) supervisor_.Stop(Supervisor::Kind::kDaemons, kLongestHandover + Seconds(1));
      if (!unsaved.empty())
        Fail<Error>("stopping without a last checkpoint of {}", ListSome(unsaved));
      throw;
    }
  }

 private:
  void Listen() {
    const std::function<void()> check_interrupt = ThrowIfInterrupted;
    Waiter waiter(std::nullopt, check_interrupt);
    const Credentials& credentials = options_.membership.credentials;
    EndpointOptions api = options_.endpoint;
    if (options_.cluster.empty()) {
      const Address listen = api.listen.value_or(Address{api.advertise.value_or("127.0.0.1"), 0});
      if (IsWildcard(listen.host) && !api.advertise) {
        throw InvalidArgument(
            "--listen becomes the cluster's address, so give one of this machine's own, or "
            "--advertise");
      }
      options_.cluster =
          embedded_.emplace(listen, MemoryStore(), credentials, api.advertise.value_or(""))
              .address();
      api.listen = {listen.host, 0};
    }
    if (api.http) api.listen = api.http;
    Port port = OpenPort(api, options_.cluster, waiter);
    self_.address = port.advertised.ToString();
    self_.http = credentials.UrlOf(port.advertised);
    self_.machine = {home_.id(), CountCores(), UsableMemoryBytes()};
    http_ = ServeHttp(std::move(port.listener), api, credentials);
  }

  void StartOwnServer() {
    const auto restart = [this, policy = RestartPolicy(UINT32_MAX)](const Exit& exit) mutable {
      if (clerk_ != nullptr) clerk_->Forget(options_.cluster, exit.launch);
      policy.OnFailure(exit.uptime, 0);
      const Seconds delay = policy.delay();
      Log(LogLevel::kWarning, "{}; starting it again in {:g} s", exit.Describe(), delay.count());
      return delay;
    };
    supervisor_.Start(programs_.Server(options_.cluster, options_.servers, /*has_trainers=*/false),
                      restart);
  }

  [[noreturn]] void Serve(const Membership& membership, Waiter& waiter) {
    CheckDefaultToken(membership, waiter);
    const Fleet fleet(membership, waiter);
    const Uploads uploads(home_, fleet, options_.upload_limit_bytes);
    Clerk clerk(fleet, home_);
    clerk_ = &clerk;
    Runner runner(supervisor_, programs_, fleet, home_, uploads, clerk);
    StopSignal stopping;
    const HttpServer::Attachment api(
        *http_, [&] { return membership.WhyNotInContact(); },
        [&](Metrics& metrics) { Measure(*fleet.view().latest(), metrics); },
        JobRoutes(fleet, home_, uploads, stopping));
    Log(LogLevel::kInfo, "agent {:016x} of {} is taking jobs at {}", self_.id, options_.cluster,
        self_.http);
    try {
      for (;; supervisor_.Poll(Seconds(1))) {
        membership.roster();  // Throws once the store has been wiped.
        runner.Reconcile();
      }
    } catch (const std::exception&) {
      stopping.Raise();
      supervisor_.Stop(Supervisor::Kind::kOthers, kDefaultGrace);
      throw;
    }
  }

  AgentOptions options_;
  const Home home_;
  std::optional<EmbeddedStore> embedded_;
  std::unique_ptr<HttpServer> http_;
  Member self_ = Member::Self(roles::kAgent);
  Programs programs_;
  Clerk* clerk_ = nullptr;  // While it serves.
  Supervisor supervisor_;
};

}  // namespace

void RunAgent(const std::string& executable, AgentOptions options,
              const std::function<void(std::string_view)>& announce) {
  Agent(executable, std::move(options), announce).Run();
}

}  // namespace gradwell
