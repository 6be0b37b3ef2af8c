#include "master/queue_server.h"

#include <climits>

#include "base/fail.h"
#include "net/admission.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// An ask is answered at least this often, which tells its trainer that the master is alive.
constexpr Seconds kLongestAsk{0.5};

bool IsToWait(const wire::TaskAsk& ask, const wire::TaskAnswer& answer) {
  return answer.kind() == wire::TaskAnswer::NOT_YET && !ask.cannot_wait() &&
         !(ask.returns_if_idle() && answer.is_idle());
}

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

  Trainer trainer = {TrainerId{++connections_},
                     {hello.host().substr(0, HOST_NAME_MAX), hello.pid()},
                     hello.reports() ? "" : hello.dataset()};
  if (!hello.reports()) {
    keys::CheckName("a dataset", trainer.dataset);
    trainer.record = Decode<DatasetRecord>({keys::kDatasets + trainer.dataset, hello.record()});
    queues_->Open(trainer.dataset, trainer.record);
    context_->NoteChange();
  }
  trainers_.Arrive(trainer.id, trainer.name, trainer.record.id);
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
    std::optional<Generation> has_horizon_of;
    bool knows_of_stop = false;
    for (wire::TrainerNote note;;) {
      co_await channel.Receive(note, no_payload);
      Change(trainer,
             [&](Queue& queue) { queue.Take(trainer.id, trainer.name, note, Clock::now()); });
      if (note.has_ask()) {
        wire::TaskAnswer answer = co_await Answer(trainer, note, stream, channel);
        if (std::exchange(has_horizon_of, queues_->generation()) != queues_->generation())
          *answer.mutable_horizon() = queues_->horizon();
        knows_of_stop = answer.is_stopped();
        co_await channel.Send(answer);
      } else if (note.has_progress() && !knows_of_stop && IsStopping(trainer)) {
        wire::TaskAnswer notice;
        notice.set_kind(wire::TaskAnswer::STOPPING);
        knows_of_stop = true;
        co_await channel.Send(notice);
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

bool QueueServer::IsStopping(const Trainer& trainer) const {
  const Queue* const queue = queues_->Find(trainer.record.id);
  return queue != nullptr && queue->stop() != Queue::Stop::kNone;
}

// A rewind may have replaced the queue since the note came, with one that knows of no revival.
wire::TaskAnswer QueueServer::AnswerNow(const Trainer& trainer, const wire::TrainerNote& note) {
  wire::TaskAnswer answer;
  if (Queue* const queue = queues_->Open(trainer.dataset, trainer.record)) {
    if (Generation{note.generation()} == queues_->generation())
      return queue->Ask(trainer.id, note.ask(), Clock::now());
    queue->Take(trainer.id, trainer.name, note, Clock::now());
    wire::TaskAsk ask = note.ask();
    ask.clear_known_segment();
    return queue->Ask(trainer.id, ask, Clock::now());
  }
  answer.set_kind(note.ask().has_await() ? wire::TaskAnswer::REVOKED : wire::TaskAnswer::ENDED);
  answer.set_generation(Number(queues_->generation()));
  answer.set_is_folded(true);
  return answer;
}

Task<wire::TaskAnswer> QueueServer::Answer(const Trainer& trainer, const wire::TrainerNote& note,
                                           FrameStream& stream, Channel& channel) {
  const Clock::time_point start = Clock::now();
  wire::TaskAnswer answer = AnswerNow(trainer, note);
  if (IsToWait(note.ask(), answer)) {
    const auto asleep = std::make_shared<Readiness*>(&channel.readiness());
    askers_.Add(std::shared_ptr<Readiness>(asleep, *asleep));
    while (IsToWait(note.ask(), answer) && Since(start) < kLongestAsk && !stream.HasInput()) {
      co_await channel.readiness().Readable();
      answer = AnswerNow(trainer, note);
    }
  }
  co_return answer;
}

void QueueServer::Change(const Trainer& trainer, const std::function<void(Queue&)>& action) {
  Queue* const queue = queues_->Open(trainer.dataset, trainer.record);
  if (queue == nullptr) return;
  const auto before = std::pair(queue->openings(), queue->stop());
  action(*queue);
  if (queue->has_urgent_news()) context_->NoteChange();
  if (std::pair(queue->openings(), queue->stop()) != before) askers_.WakeAll();
}

}  // namespace gradwell
