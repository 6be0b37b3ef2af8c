// Connecting, elections and saving.
#include "base/fail.h"
#include "client/settings.h"
#include "creation/initialization.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

// An election that a `with` block holds open.
template <class Kind>
class Election {
 public:
  template <std::invocable Make>
  explicit Election(const Make& make) : open_(std::in_place, make), won_((*open_)->won()) {}

  bool won() const { return won_; }

  // Either ends it, so that no two threads can be using it.
  void Abandon() { Take(); }
  void Finish() {
    const std::optional<Held<Kind>> open = Take();
    if (open && won_) WithoutGil([&] { (*open)->Finish(); });
  }

 private:
  std::optional<Held<Kind>> Take() {
    std::optional<Held<Kind>> taken = std::move(open_);
    open_.reset();
    return taken;
  }

  std::optional<Held<Kind>> open_;
  bool won_;
};

template <class Kind>
void BindElection(nb::module_& module, const char* name) {
  nb::class_<Election<Kind>>(module, name)
      .def_prop_ro("won", &Election<Kind>::won)
      .def("finish", &Election<Kind>::Finish)
      .def("abandon", &Election<Kind>::Abandon);
}

ClientHandle Connect(const std::string& address, const SettingList& settings) {
  ClientOptions options = ReadClientOptions(settings);
  options.check_interrupt = CheckSignals;
  return ClientHandle([&] { return Client::Connect(address, options); });
}

Election<Initialization> Initialize(const ClientHandle& client, bool selected,
                                    const std::string& group) {
  return Election<Initialization>(
      [&] { return Initialization(ClientCore::CatalogueOf(*client), selected, group); });
}

Election<OnceElection> Once(const ClientHandle& client, const std::string& name, bool forever) {
  return Election<OnceElection>(
      [&] { return OnceElection(ClientCore::OnceBlocksOf(*client), name, forever); });
}

bool IsInitializing(const ClientHandle& client) {
  return ClientCore::CatalogueOf(*client)->current_turn() != nullptr;
}

nb::bytes TakeCheckpoint(const ClientHandle& client, const std::optional<std::string>& name) {
  return BytesFrom(
      WithoutGil([&] { return name ? client->Checkpoint(*name) : client->Checkpoint(); }));
}

void Save(const ClientHandle& client, const nb::bytes& path) {
  WithoutGil([&, path = PathOf(path)] { client->Save(path); });
}

bool Load(const ClientHandle& client, const nb::bytes& path,
          const std::optional<std::vector<std::string>>& only, bool reset_optimizer, bool again) {
  return WithoutGil([&, path = PathOf(path)] {
    return client->Load(path, {only, reset_optimizer, again});
  });
}

std::vector<nb::str> Names(const ClientHandle& client) {
  std::vector<nb::str> names;
  for (const std::string& name : WithoutGil([&] { return client->Names(); }))
    names.push_back(MessageOf(name));
  return names;
}

void Drop(const ClientHandle& client, const std::string& name) {
  WithoutGil([&] { client->Drop(name); });
}

void Close(const ClientHandle& client) {
  WithoutGil([&] { client->Close(); });
}

}  // namespace

void BindClient(nb::module_& module) {
  BindElection<Initialization>(module, "Initialization");
  BindElection<OnceElection>(module, "OnceElection");
  nb::class_<ClientHandle>(module, "Client")
      .def("initialize", Initialize)
      .def("is_initializing", IsInitializing)
      .def("once", Once)
      .def("log",
           [](const ClientHandle& client, const LoggedValues& values) { client->Log(values); })
      .def("names", Names)
      .def("drop", Drop)
      .def("close", Close)
      .def("checkpoint", TakeCheckpoint, nb::arg("name").none())
      .def("save", Save)
      .def("load", Load, nb::arg("path"), nb::arg("only").none(), nb::arg("reset_optimizer"),
           nb::arg("again"));
  module.def("connect", Connect);
}

}  // namespace gradwell::python
