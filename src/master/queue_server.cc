#include "master/queue_server.h"

#include <climits>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/fail.h"
#include "base/wall_clock.h"
#include "master/attendance.h"
#include "net/admission.h"
#include "records/keys.h"

#include <boost/asio/post.hpp>

namespace gradwell {
namespace {

constexpr std::chrono::milliseconds kTickInterval{100};
// An ask is answered at least this often, which tells its trainer that the master is alive.
constexpr Seconds kLongestAsk{0.5};

}  // namespace

class QueueServer::Impl {
 public:
  Impl(Listener& listener, Credentials credentials, uint64_t id, Generation generation,
       const std::vector<DatasetStatus>& stored, const QueueOptions& options,
       std::function<std::string()> why_unfit)
      : credentials_(std::move(credentials)),
        id_(id),
        options_(options),
        why_unfit_(std::move(why_unfit)),
        generation_(generation) {
    for (const auto& [name, record] : stored)
      queues_[name] = Queue::Resume(name, record, options, generation);
    Spawn(loop_, "the master's listener", AcceptAll(loop_, listener, [this](Socket socket) {
            const std::string peer = socket.PeerName();
            Spawn(loop_, peer, Serve(FrameStream(std::move(socket))));
          }));
    Spawn(loop_, "the master's clock", Tick());
    thread_ = std::jthread([this] { loop_.run(); });
  }
  ~Impl() { loop_.stop(); }

  bool AwaitUrgentNews(Seconds longest) {
    std::unique_lock lock(mutex_);
    return urgent_.wait_for(lock, longest, [this] {
      return std::any_of(queues_.begin(), queues_.end(),
                         [](const auto& each) { return each.second->has_urgent_news(); });
    });
  }

  std::vector<DatasetStatus> News() {
    const std::lock_guard lock(mutex_);
    std::vector<DatasetStatus> news;
    for (const auto& [name, queue] : queues_) {
      if (queue->has_news()) news.push_back({name, queue->Record()});
    }
    return news;
  }

  void Stored(const DatasetStatus& dataset) {
    const std::lock_guard lock(mutex_);
    queues_.at(dataset.name)->Stored(dataset.queue);
    asio::post(loop_, [this] { askers_.WakeAll(); });
  }

  std::pair<Generation, std::vector<DatasetStatus>> Positions() {
    const std::lock_guard lock(mutex_);
    std::vector<DatasetStatus> all;
    for (const auto& [name, queue] : queues_) all.push_back({name, queue->Record()});
    return {generation_, all};
  }

  void HoldRounds(Seconds longest) {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    for (auto& [name, queue] : queues_) queue->HoldRounds(After(now, longest), now);
    asio::post(loop_, [this] { askers_.WakeAll(); });
  }

  bool AwaitsCheckpoint() {
    const std::lock_guard lock(mutex_);
    return std::any_of(queues_.begin(), queues_.end(),
                       [](const auto& each) { return each.second->awaits_checkpoint(); });
  }

  bool HasQueues() {
    const std::lock_guard lock(mutex_);
    return !queues_.empty();
  }

  void Checkpointed(const std::string& dataset, const QueueRecord& record) {
    const std::lock_guard lock(mutex_);
    if (const auto queue = queues_.find(dataset); queue != queues_.end())
      queue->second->Checkpointed(record);
    urgent_.notify_one();
  }

  // Connections point to their queues' entries, so none is erased.
  std::vector<DatasetStatus> Rewind(Generation generation, std::vector<DatasetStatus> restored) {
    const std::lock_guard lock(mutex_);
    generation_ = generation;
    for (const auto& queue : queues_) {
      const auto is_same = [&](const DatasetStatus& dataset) {
        return dataset.name == queue.first;
      };
      if (std::none_of(restored.begin(), restored.end(), is_same))
        restored.push_back({queue.first, QueueRecord::Unstarted(queue.second->dataset())});
    }
    for (const auto& [name, record] : restored)
      queues_[name] = Queue::Resume(name, record, options_, generation);
    return restored;
  }

  std::vector<Desertion> TakeDesertions() {
    const std::lock_guard lock(mutex_);
    return attendance_.TakeDesertions(SecondsSince1970());
  }

  Reading TakeReading() {
    const std::lock_guard lock(mutex_);
    return attendance_.TakeReading();
  }

 private:
  struct Trainer {
    TrainerId id;
    ProcessName name;
    const std::unique_ptr<Queue>* entry;  // Null for one that has come to report.
  };

  Task<wire::TrainerHello> Admit(Socket& socket, Channel& channel) {
    const SocketDeadline deadline(loop_, socket, kHandshakeTimeout);
    co_await AcceptTls(socket, channel.readiness(), credentials_);
    wire::TrainerHello hello;
    co_await channel.Receive(hello, wire::kMaxHelloBytes);
    wire::TaskAnswer answer;
    answer.set_denial(DenialOf(socket, hello.pass(), credentials_));
    if (answer.denial().empty()) co_return hello;
    co_await channel.Send(answer);
    co_await Linger(loop_, socket, channel.readiness());
    throw PermissionDenied(answer.denial());
  }

  Task<> Serve(FrameStream stream) {
    Channel channel(loop_, stream);
    const wire::TrainerHello hello = co_await Admit(stream.socket(), channel);
    if (hello.master() != id_) throw Disconnected("it wants a master that had this port before");
    if (hello.probes()) {
      wire::TaskAnswer answer;
      if (why_unfit_) answer.set_failure(why_unfit_());
      co_await channel.Send(answer);
      co_return;
    }
    const Trainer trainer = {TrainerId{++connections_},
                             {hello.host().substr(0, HOST_NAME_MAX), hello.pid()},
                             hello.reports() ? nullptr : &QueueFor(hello)};
    Note([&] {
      attendance_.Arrive(trainer.id, trainer.name, hello.reports() ? "" : hello.dataset());
    });
    try {
      if (hello.reports()) {
        co_await TakeReports(trainer.id, channel);
      } else {
        co_await ServeQueue(trainer, stream, channel);
      }
    } catch (const std::exception&) {
      Note([&] { attendance_.Depart(trainer.id); });
      throw;
    }
  }

  Task<> TakeReports(TrainerId trainer, Channel& channel) {
    for (wire::TrainerReport report;;) {
      co_await channel.Receive(report);
      Note([&] { attendance_.Hear(trainer, report); });
    }
  }

  void Note(const std::function<void()>& action) {
    const std::lock_guard lock(mutex_);
    action();
  }

  Task<> ServeQueue(const Trainer& trainer, FrameStream& stream, Channel& channel) {
    const ProcessName& name = trainer.name;
    try {
      Buffer no_payload;
      for (wire::TrainerNote note;;) {
        co_await channel.Receive(note, no_payload);
        Change(trainer, [&](Queue& queue) { queue.Take(trainer.id, name, note, Clock::now()); });
        if (note.has_ask()) {
          co_await Answer(trainer, note.ask(), stream, channel);
        }
      }
    } catch (const Garbled&) {
      // A signal handler cannot encrypt, so under TLS this is how a farewell arrives.
      Change(trainer, [&](Queue& queue) { queue.Leave(trainer.id, {}); });
      throw;
    } catch (const std::exception&) {
      Change(trainer, [&](Queue& queue) {
        attendance_.NoteDeath(trainer.id, SecondsSince1970());
        queue.Leave(trainer.id, fmt::format("its trainer ({}) died", name.Describe()));
      });
      throw;
    }
  }

  const std::unique_ptr<Queue>& QueueFor(const wire::TrainerHello& hello) {
    const std::string& name = hello.dataset();
    keys::CheckName("a dataset", name);
    const auto wanted = Decode<DatasetRecord>({keys::kDatasets + name, hello.record()});
    const std::lock_guard lock(mutex_);
    if (!queues_.contains(name))
      queues_[name] = Queue::Resume(name, QueueRecord::Unstarted(wanted), options_, generation_);
    const std::unique_ptr<Queue>& queue = queues_.at(name);
    if (queue->dataset() != wanted)
      Fail<wire::ProtocolError>("it disagrees with the store on dataset {}", Quoted(name));
    return queue;
  }

  Task<> Answer(const Trainer& trainer, const wire::TaskAsk& ask, FrameStream& stream,
                Channel& channel) {
    const Clock::time_point start = Clock::now();
    const auto ask_now = [&] {
      const std::lock_guard lock(mutex_);
      return (*trainer.entry)->Ask(trainer.id, ask, Clock::now());
    };
    wire::TaskAnswer answer = ask_now();
    if (answer.kind() == wire::TaskAnswer::NOT_YET && !ask.cannot_wait()) {
      const auto asleep = std::make_shared<Readiness*>(&channel.readiness());
      askers_.Add(std::shared_ptr<Readiness>(asleep, *asleep));
      while (answer.kind() == wire::TaskAnswer::NOT_YET && Since(start) < kLongestAsk &&
             !stream.HasInput()) {
        co_await channel.readiness().Readable();
        answer = ask_now();
      }
    }
    co_await channel.Send(answer);
  }

  // Runs the action, and then wakes whoever it may concern.
  void Change(const Trainer& trainer, const std::function<void(Queue&)>& action) {
    const std::lock_guard lock(mutex_);
    Queue& queue = **trainer.entry;
    const auto before = queue.openings();
    action(queue);
    if (queue.has_urgent_news()) urgent_.notify_one();
    if (queue.openings() != before) askers_.WakeAll();
  }

  Task<> Tick() {
    for (;;) {
      co_await Sleep(loop_, kTickInterval);
      {
        const std::lock_guard lock(mutex_);
        for (auto& [name, queue] : queues_) {
          queue->Tick(Clock::now());
          if (queue->has_urgent_news()) urgent_.notify_one();
        }
      }
      askers_.WakeAll();
    }
  }

  const Credentials credentials_;
  const uint64_t id_;
  const QueueOptions options_;
  const std::function<std::string()> why_unfit_;
  std::mutex mutex_;
  std::condition_variable urgent_;
  Generation generation_;
  Attendance::Queues queues_;
  Attendance attendance_{queues_};
  uint64_t connections_ = 0;
  Sleepers askers_;
  Loop loop_{1};
  std::jthread thread_;
};

QueueServer::QueueServer(Listener& listener, const Credentials& credentials, uint64_t id,
                         Generation generation, const std::vector<DatasetStatus>& stored,
                         const QueueOptions& options, std::function<std::string()> why_unfit)
    : impl_(std::make_unique<Impl>(listener, credentials, id, generation, stored, options,
                                   std::move(why_unfit))) {}

QueueServer::~QueueServer() = default;

bool QueueServer::AwaitUrgentNews(Seconds longest) { return impl_->AwaitUrgentNews(longest); }

std::vector<DatasetStatus> QueueServer::News() { return impl_->News(); }

void QueueServer::Stored(const DatasetStatus& dataset) { impl_->Stored(dataset); }

std::pair<Generation, std::vector<DatasetStatus>> QueueServer::Positions() {
  return impl_->Positions();
}

void QueueServer::HoldRounds(Seconds longest) { impl_->HoldRounds(longest); }

bool QueueServer::AwaitsCheckpoint() { return impl_->AwaitsCheckpoint(); }

bool QueueServer::HasQueues() { return impl_->HasQueues(); }

void QueueServer::Checkpointed(const std::string& dataset, const QueueRecord& record) {
  impl_->Checkpointed(dataset, record);
}

std::vector<DatasetStatus> QueueServer::Rewind(Generation generation,
                                               std::vector<DatasetStatus> restored) {
  return impl_->Rewind(generation, std::move(restored));
}

std::vector<Desertion> QueueServer::TakeDesertions() { return impl_->TakeDesertions(); }

Reading QueueServer::TakeReading() { return impl_->TakeReading(); }

}  // namespace gradwell
