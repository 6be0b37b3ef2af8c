#include "master/queue_server.h"

#include <climits>

#include "base/fail.h"
#include "net/admission.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// An ask is answered at least this often, which tells its trainer that the master is alive.
constexpr Seconds kLongestAsk{0.5};

}  // namespace

QueueServer::QueueServer(LeaderContext& context, Listener& listener, QueueSet& queues,
                         std::function<std::string()> why_unfit)
    : context_(&context), queues_(&queues), why_unfit_(std::move(why_unfit)) {
  Loop& loop = context.loop();
  Spawn(loop, "the master's listener", AcceptAll(loop, listener, [this, &loop](Socket socket) {
          const std::string peer = socket.PeerName();
          Spawn(loop, peer, Serve(FrameStream(std::move(socket))));
        }));
}

Task<wire::TrainerHello> QueueServer::Admit(Socket& socket, Channel& channel) {
  const Credentials& credentials = context_->membership().credentials();
  const SocketDeadline deadline(context_->loop(), socket, kHandshakeTimeout);
  co_await AcceptTls(socket, channel.readiness(), credentials);
  wire::TrainerHello hello;
  co_await channel.Receive(hello, wire::kMaxHelloBytes);
  wire::TaskAnswer answer;
  answer.set_denial(DenialOf(socket, hello.pass(), credentials));
  if (answer.denial().empty()) co_return hello;
  co_await channel.Send(answer);
  co_await Linger(context_->loop(), socket, channel.readiness());
  throw PermissionDenied(answer.denial());
}

Task<> QueueServer::Serve(FrameStream stream) {
  Channel channel(context_->loop(), stream);
  const wire::TrainerHello hello = co_await Admit(stream.socket(), channel);
  if (hello.master() != context_->membership().self().id)
    throw Disconnected("it wants a master that had this port before");
  if (hello.probes()) {
    wire::TaskAnswer answer;
    answer.set_failure(why_unfit_());
    co_await channel.Send(answer);
    co_return;
  }

  const Trainer trainer = {TrainerId{++connections_},
                           {hello.host().substr(0, HOST_NAME_MAX), hello.pid()},
                           hello.reports() ? "" : hello.dataset()};
  if (!hello.reports()) {
    keys::CheckName("a dataset", trainer.dataset);
    queues_->Open(trainer.dataset,
                  Decode<DatasetRecord>({keys::kDatasets + trainer.dataset, hello.record()}));
    context_->NoteChange();
  }
  trainers_.Arrive(trainer.id, trainer.name, trainer.dataset);
  try {
    Task<> conversation =
        hello.reports() ? TakeReports(trainer.id, channel) : ServeQueue(trainer, stream, channel);
    co_await std::move(conversation);
  } catch (const std::exception&) {
    trainers_.Depart(trainer.id);
    throw;
  }
}

Task<> QueueServer::TakeReports(TrainerId trainer, Channel& channel) {
  for (wire::TrainerReport report;;) {
    co_await channel.Receive(report);
    trainers_.Hear(trainer, report);
  }
}

Task<> QueueServer::ServeQueue(const Trainer& trainer, FrameStream& stream, Channel& channel) {
  try {
    Buffer no_payload;
    for (wire::TrainerNote note;;) {
      co_await channel.Receive(note, no_payload);
      Change(trainer,
             [&](Queue& queue) { queue.Take(trainer.id, trainer.name, note, Clock::now()); });
      if (note.has_ask()) {
        co_await Answer(trainer, note.ask(), stream, channel);
      }
    }
  } catch (const Garbled&) {
    // A signal handler cannot encrypt, so under TLS this is how a SigtermNotice arrives.
    Change(trainer, [&](Queue& queue) { queue.Leave(trainer.id, {}); });
    throw;
  } catch (const std::exception&) {
    trainers_.NoteDeath(trainer.id, SecondsSince1970());
    Change(trainer, [&](Queue& queue) {
      queue.Leave(trainer.id, fmt::format("its trainer ({}) died", trainer.name.Describe()));
    });
    throw;
  }
}

Task<> QueueServer::Answer(const Trainer& trainer, const wire::TaskAsk& ask, FrameStream& stream,
                           Channel& channel) {
  const Clock::time_point start = Clock::now();
  wire::TaskAnswer answer = queues_->at(trainer.dataset).Ask(trainer.id, ask, start);
  if (answer.kind() == wire::TaskAnswer::NOT_YET && !ask.cannot_wait()) {
    const auto asleep = std::make_shared<Readiness*>(&channel.readiness());
    askers_.Add(std::shared_ptr<Readiness>(asleep, *asleep));
    while (answer.kind() == wire::TaskAnswer::NOT_YET && Since(start) < kLongestAsk &&
           !stream.HasInput()) {
      co_await channel.readiness().Readable();
      answer = queues_->at(trainer.dataset).Ask(trainer.id, ask, Clock::now());
    }
  }
  co_await channel.Send(answer);
}

void QueueServer::Change(const Trainer& trainer, const std::function<void(Queue&)>& action) {
  Queue& queue = queues_->at(trainer.dataset);
  const auto before = queue.openings();
  action(queue);
  if (queue.has_urgent_news()) context_->NoteChange();
  if (queue.openings() != before) askers_.WakeAll();
}

}  // namespace gradwell
