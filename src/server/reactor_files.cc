#include "server/reactor_files.h"

#include <mutex>

#include "base/fail.h"
#include "checkpoint/shard_file.h"

namespace gradwell {

// It is with one thread at a time.
struct ReactorFiles::Write {
  FileId id;
  std::string path;
  std::optional<ShardFileWriter> file;
  wire::Chunk chunk;
  Buffer bytes;
};

// A checkpoint's manifest, kept for all shards by the first load that reads it.
class ReactorFiles::Origin {
 public:
  Origin(std::string path, size_t shards) : path_(std::move(path)), shards_(shards) {}

  std::shared_ptr<const Checkpoint> Get() {
    std::unique_lock lock(mutex_);
    if (checkpoint_) return checkpoint_;
    lock.unlock();
    auto checkpoint = std::make_shared<Checkpoint>(Checkpoint::Read(FileSystem::Any(), path_));
    if (checkpoint->shards.size() != shards_)
      Fail("{} has {} shards, and the cluster {}", path_, checkpoint->shards.size(), shards_);
    lock.lock();
    return checkpoint_ = std::move(checkpoint);
  }

 private:
  const std::string path_;
  const size_t shards_;
  std::mutex mutex_;
  std::shared_ptr<const Checkpoint> checkpoint_;
};

void ReactorFiles::Report(std::function<void()> news) {
  loop_->Post([this, news = std::move(news)] {
    news();
    changed_->NotifyAll();
  });
}

void ReactorFiles::StartWrites() {
  for (const wire::SnapshotCommand& command : shards_->snapshots().Start(Clock::now())) {
    ContinueWrite(std::make_shared<Write>(Write{FileId{command.file()}, command.path()}));
  }
}

void ReactorFiles::ResumeWrites() {
  for (const std::shared_ptr<Write>& write : std::exchange(fetching_, {})) ContinueWrite(write);
  StartWrites();
}

void ReactorFiles::ContinueWrite(const std::shared_ptr<Write>& write) {
  ShardSnapshots& snapshots = shards_->snapshots();
  try {
    if (!snapshots.Next(write->id, write->chunk, write->bytes)) {
      if (snapshots.IsWanted(write->id)) return fetching_.push_back(write);
      // Closing a file can wait for the disk too.
      return write_([write] { write->file.reset(); });
    }
  } catch (const std::exception& error) {
    return snapshots.OnFailed(write->id, error.what());
  }
  write_([this, write, &snapshots] {
    try {
      ShardFileWriter& file =
          write->file ? *write->file : write->file.emplace(FileSystem::Any(), write->path);
      file.Add(write->chunk, write->bytes.bytes());
      if (write->chunk.kind() != wire::Chunk::END)
        return Report([this, write] { ContinueWrite(write); });
      Report([&snapshots, id = write->id, bytes = file.bytes(), checksum = file.checksum()] {
        snapshots.OnWritten(id, bytes, checksum);
      });
    } catch (const std::exception& error) {
      Report([&snapshots, id = write->id, why = std::string(error.what())] {
        snapshots.OnFailed(id, why);
      });
    }
  });
}

void ReactorFiles::Follow(const Placement& placement) {
  std::erase_if(loads_, [this](const auto& each) {
    return *each.second.cancelled =
               shards_->At(Number(each.first)).awaited_load() != each.second.founded;
  });
  if (!placement.restoring()) return;
  const auto origin = std::make_shared<Origin>(placement.origin, placement.chains.size());
  for (uint32_t shard = 0; shard < placement.chains.size(); ++shard) {
    const std::optional<Epoch> founded = shards_->At(shard).awaited_load();
    if (!founded) continue;
    const auto [load, is_new] = loads_.try_emplace(ShardId{shard}, Load{*founded});
    if (is_new) StartLoad(load->first, load->second, origin);
  }
}

void ReactorFiles::StartLoad(ShardId shard, const Load& load,
                             const std::shared_ptr<Origin>& origin) {
  load_([this, shard, load, origin, &replica = shards_->At(Number(shard))] {
    const auto check_in = [&] {
      has_loaded_more_ = true;
      if (stopping_ || *load.cancelled) throw Error("the load was cancelled");
    };
    try {
      if (stopping_ || *load.cancelled) return;
      auto loaded = std::make_shared<std::unique_ptr<Shard>>(
          LoadShard(FileSystem::Any(), *origin->Get(), shard, *pool_, check_in));
      Report([&replica, load, loaded] { replica.OnLoaded(load.founded, std::move(*loaded)); });
    } catch (const std::exception& error) {
      Report([&replica, load, why = std::string(error.what())] {
        replica.OnCannotLoad(load.founded, why);
      });
    }
  });
}

}  // namespace gradwell
