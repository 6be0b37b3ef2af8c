#include "master/queue_server.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/fail.h"
#include "membership/keys.h"
#include "net/serving.h"

#include <boost/asio/post.hpp>

namespace gradwell {
namespace {

constexpr std::chrono::milliseconds kTickInterval{100};
// An ask is answered at least this often, which tells its trainer that the master is alive.
constexpr Seconds kLongestAsk{0.5};

}  // namespace

class QueueServer::Impl {
 public:
  Impl(Listener& listener, uint64_t id, const std::vector<DatasetStatus>& stored,
       const QueueOptions& options)
      : id_(id), options_(options) {
    for (const auto& [name, record] : stored) queues_.try_emplace(name, name, record, options);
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
                         [](const auto& each) { return each.second.has_urgent_news(); });
    });
  }

  std::vector<DatasetStatus> News() {
    const std::lock_guard lock(mutex_);
    std::vector<DatasetStatus> news;
    for (const auto& [name, queue] : queues_) {
      if (queue.has_news()) news.push_back({name, queue.Record()});
    }
    return news;
  }

  void Stored(const DatasetStatus& dataset) {
    const std::lock_guard lock(mutex_);
    queues_.at(dataset.name).Stored(dataset.queue);
    asio::post(loop_, [this] { askers_.WakeAll(); });
  }

 private:
  struct Trainer {
    TrainerId id;
    std::string name;
    TaskQueue* queue;
  };

  Task<> Serve(FrameStream stream) {
    Channel channel(loop_, stream);
    wire::TrainerHello hello;
    co_await channel.Receive(hello);
    const Trainer trainer = {TrainerId{++connections_}, hello.trainer(), &QueueFor(hello)};
    try {
      Buffer no_payload;
      for (wire::TrainerNote note;;) {
        co_await channel.Receive(note, no_payload);
        if (note.has_ask()) {
          co_await Answer(trainer, note.ask(), stream, channel);
        } else {
          Change(*trainer.queue, [&] { Take(trainer, note); });
        }
      }
    } catch (const std::exception&) {
      Change(*trainer.queue, [&] {
        trainer.queue->Leave(trainer.id, fmt::format("its trainer ({}) died", trainer.name));
      });
      throw;
    }
  }

  TaskQueue& QueueFor(const wire::TrainerHello& hello) {
    if (hello.master() != id_) throw Disconnected("it wants a master that had this port before");
    keys::CheckName("a dataset", hello.dataset());
    if (hello.tasks() == 0 || hello.passes() == 0 || hello.tasks() > INT64_MAX / hello.passes()) {
      throw wire::ProtocolError("its hello is malformed");
    }
    const std::lock_guard lock(mutex_);
    const QueueRecord unstarted = {hello.tasks(), hello.passes()};
    TaskQueue& queue =
        queues_.try_emplace(hello.dataset(), hello.dataset(), unstarted, options_).first->second;
    if (queue.tasks() != hello.tasks() || queue.passes() != hello.passes()) {
      Fail<wire::ProtocolError>("it disagrees with the store on dataset {}",
                                Quoted(hello.dataset()));
    }
    return queue;
  }

  static void Take(const Trainer& trainer, const wire::TrainerNote& note) {
    TaskQueue& queue = *trainer.queue;
    switch (note.note_case()) {
      case wire::TrainerNote::kProgress:
        return queue.Progress(trainer.id, note.progress(), Clock::now());
      case wire::TrainerNote::kDone: return queue.Done(note.done(), Clock::now());
      case wire::TrainerNote::kRelease:
        return queue.Release(trainer.id, note.release().ordinal(), note.release().failure());
      case wire::TrainerNote::kLeaving: return queue.Leave(trainer.id, {});
      default: return;
    }
  }

  Task<> Answer(const Trainer& trainer, const wire::TaskAsk& ask, FrameStream& stream,
                Channel& channel) {
    const Clock::time_point start = Clock::now();
    const auto ask_now = [&] {
      const std::lock_guard lock(mutex_);
      return trainer.queue->Ask(trainer.id, ask, Clock::now());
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
  void Change(TaskQueue& queue, const std::function<void()>& action) {
    const std::lock_guard lock(mutex_);
    const auto before = queue.openings();
    action();
    if (queue.has_urgent_news()) urgent_.notify_one();
    if (queue.openings() != before) askers_.WakeAll();
  }

  Task<> Tick() {
    for (;;) {
      co_await Sleep(loop_, kTickInterval);
      // Only this thread adds queues, so it can walk them without the lock.
      for (auto& [name, queue] : queues_)
        Change(queue, [&ticked = queue] { ticked.Tick(Clock::now()); });
      askers_.WakeAll();
    }
  }

  const uint64_t id_;
  const QueueOptions options_;
  std::mutex mutex_;
  std::condition_variable urgent_;
  std::map<std::string, TaskQueue> queues_;
  uint64_t connections_ = 0;
  Sleepers askers_;
  Loop loop_{1};
  std::jthread thread_;
};

QueueServer::QueueServer(Listener& listener, uint64_t id, const std::vector<DatasetStatus>& stored,
                         const QueueOptions& options)
    : impl_(std::make_unique<Impl>(listener, id, stored, options)) {}

QueueServer::~QueueServer() = default;

bool QueueServer::AwaitUrgentNews(Seconds longest) { return impl_->AwaitUrgentNews(longest); }

std::vector<DatasetStatus> QueueServer::News() { return impl_->News(); }

void QueueServer::Stored(const DatasetStatus& dataset) { impl_->Stored(dataset); }

}  // namespace gradwell
