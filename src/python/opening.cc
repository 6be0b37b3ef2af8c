// Opening datasets, whose sources may call back into Python. The Dataset keeps those objects alive.
#include "base/fail.h"
#include "client/open_dataset.h"
#include "client/settings.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

// A callback returns text for a failure that is not to end the call, which this throws as E.
template <class E, class Call, class Take>
void CallBack(const Call& call, const Take& take) {
  WithGil([&] {
    const nb::object result = call();
    if (nb::isinstance<nb::str>(result)) throw E(nb::cast<std::string>(result));
    take(result);
  });
}

std::optional<std::vector<RowRange>> FindRanges(nb::handle reader,
                                                const std::vector<std::string>& paths) {
  std::optional<std::vector<RowRange>> found;
  const auto call = [&] {
    nb::list given;
    for (const std::string& path : paths) given.append(BytesFrom(path));
    return reader.attr("find_ranges")(given);
  };
  CallBack<InvalidArgument>(call, [&](const nb::object& ranges) {
    if (ranges.is_none()) return;
    found.emplace();
    for (const auto& [name, rows] : nb::cast<Ranges>(ranges))
      found->push_back({PathOf(name), rows});
  });
  return found;
}

FileReading ReadingBy(nb::handle reader) {
  const auto check = [reader](const Manifest& file) {
    const ManifestHandle handle = {std::make_shared<const Manifest>(file)};
    CallBack<InvalidArgument>([&] { return reader.attr("check")(handle); },
                              [](const nb::object&) {});
  };
  return {.find_ranges = [reader](const auto& paths) { return FindRanges(reader, paths); },
          .check = check};
}

class PythonLog final : public MessageLog {
 public:
  explicit PythonLog(nb::handle calls)
      : calls_(calls),
        name_(nb::cast<std::string>(calls.attr("name"))),
        counts_from_zero_(nb::cast<bool>(calls.attr("counts_from_zero"))),
        skips_expired_(nb::cast<bool>(calls.attr("skips_expired"))) {}

  std::string Name() override { return name_; }
  bool CountsFromZero() override { return counts_from_zero_; }
  bool SkipsExpired() override { return skips_expired_; }

  std::vector<Offsets> Held() override {
    std::vector<Offsets> held;
    CallBack<Timeout>(
        [&] { return calls_.attr("held")(); },
        [&](const nb::object& given) {
          for (const auto& [partition, first, end] : nb::cast<std::vector<Range>>(given))
            held.push_back({partition, first, end});
        });
    return held;
  }

  Position Start() override {
    Position start;
    CallBack<Timeout>([&] { return calls_.attr("start")(); },
                      [&](const nb::object& given) {
                        for (const auto& [partition, offset] : nb::cast<std::vector<Place>>(given))
                          start[partition] = offset;
                      });
    return start;
  }

  std::vector<Message> Read(std::span<const Offsets> ranges) override {
    using Given = std::tuple<int32_t, uint64_t, nb::bytes, double, std::string>;
    std::vector<Range> asked;
    for (const auto& [partition, first, end] : ranges) asked.emplace_back(partition, first, end);
    std::vector<Message> messages;
    CallBack<Timeout>([&] { return calls_.attr("read")(asked); },
                      [&](const nb::object& given) {
                        for (auto& [partition, offset, value, time, fault] :
                             nb::cast<std::vector<Given>>(given)) {
                          messages.push_back({partition, offset, std::string(ViewOf(value)), time,
                                              std::move(fault)});
                        }
                      });
    return messages;
  }

  void NoteTrained(const Position& position) override {
    const std::vector<Place> places(position.begin(), position.end());
    CallBack<Timeout>([&] { return calls_.attr("note_trained")(places); },
                      [](const nb::object&) {});
  }

 private:
  using Range = std::tuple<int32_t, uint64_t, uint64_t>;
  using Place = std::tuple<int32_t, uint64_t>;

  nb::handle calls_;
  std::string name_;
  bool counts_from_zero_;
  bool skips_expired_;
};

template <class Open>
DatasetHandle HandleOf(const ClientHandle& client, const Open& open) {
  return DatasetHandle([&] { return std::make_shared<SharedDataset>(*client, open()); });
}

DatasetHandle OpenFiles(const ClientHandle& client, const std::string& name, nb::handle reader,
                        const std::vector<nb::bytes>& patterns, const SettingList& settings) {
  const Manifest wanted = {.patterns = PathsOf(patterns)};
  return HandleOf(client, [&] {
    return OpenDatasetOf(*client, name, wanted, ReadDatasetOptions(settings), ReadingBy(reader));
  });
}

DatasetHandle OpenLog(const ClientHandle& client, const std::string& name, nb::handle calls,
                      const SettingList& settings) {
  const auto log = std::make_shared<PythonLog>(calls);
  return HandleOf(client,
                  [&] { return client->OpenDataset(name, log, ReadDatasetOptions(settings)); });
}

DatasetHandle OpenCounted(const ClientHandle& client, const std::string& name, uint64_t rows,
                          const SettingList& settings) {
  return HandleOf(client,
                  [&] { return client->OpenDataset(name, rows, ReadDatasetOptions(settings)); });
}

}  // namespace

void BindOpening(nb::module_& module) {
  module.def("open_files", OpenFiles, nb::keep_alive<0, 3>());
  module.def("open_log", OpenLog, nb::keep_alive<0, 3>());
  module.def("open_counted", OpenCounted);
}

}  // namespace gradwell::python
