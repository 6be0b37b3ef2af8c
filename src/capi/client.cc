// The C functions of a client as a whole: connecting, elections and saving.
#include <cstdlib>
#include <cstring>
#include <new>

#include "capi/boundary.h"

using gradwell::Client;
using namespace gradwell::capi;

namespace {

gw_status RunOnce(const gw_client* client, const char* name, gw_action action, void* context,
                  gradwell::OnceFor scope, bool* ran) {
  return Guarded([&] {
    const bool won = ClientOf(client).Once(TextOf(name, "name"), Throwing(action, context), scope);
    if (ran != nullptr) *ran = won;
  });
}

gw_status GivePath(const std::function<std::string()>& take, char** path) {
  return Guarded([&] {
    if (path != nullptr) *path = nullptr;
    const std::string written = take();
    if (path == nullptr) return;
    *path = strdup(written.c_str());
    if (*path == nullptr) throw std::bad_alloc();
  });
}

}  // namespace

const char* gw_version() { return GRADWELL_VERSION; }

uint64_t gw_hash(const char* value, size_t size, const char* salt) {
  return gradwell::Hash({value, value != nullptr ? size : 0}, salt != nullptr ? salt : "");
}

gw_status gw_connect(const char* address, gw_options options, gw_client** client) {
  return Guarded([&] {
    gw_client*& result = ResultAt(client, "client");
    result = new gw_client{Client::Connect(address != nullptr ? address : "",
                                           gradwell::ReadClientOptions(ListOf(options)))};
  });
}

void gw_client_free(gw_client* client) { delete client; }

gw_status gw_close(const gw_client* client) {
  return Guarded([&] { ClientOf(client).Close(); });
}

// The names lie after the pointers to them.
gw_status gw_names(const gw_client* client, char*** names) {
  return Guarded([&] {
    char**& result = ResultAt(names, "names");
    const std::vector<std::string> all = ClientOf(client).Names();
    size_t bytes = (all.size() + 1) * sizeof(char*);
    for (const std::string& name : all) bytes += name.size() + 1;
    result = static_cast<char**>(std::calloc(bytes, 1));
    if (result == nullptr) throw std::bad_alloc();
    char* text = reinterpret_cast<char*>(result + all.size() + 1);
    for (size_t i = 0; i < all.size(); ++i) {
      result[i] = text;
      text += all[i].copy(text, all[i].size()) + 1;
    }
  });
}

gw_status gw_drop(const gw_client* client, const char* name) {
  return Guarded([&] { ClientOf(client).Drop(TextOf(name, "name")); });
}

gw_status gw_initialize(const gw_client* client, const char* group, bool selected, gw_action create,
                        void* context, bool* ran) {
  return Guarded([&] {
    const bool won = ClientOf(client).Initialize(selected, Throwing(create, context),
                                                 group != nullptr ? group : "default");
    if (ran != nullptr) *ran = won;
  });
}

gw_status gw_once(const gw_client* client, const char* name, gw_action action, void* context,
                  bool* ran) {
  return RunOnce(client, name, action, context, gradwell::OnceFor::kData, ran);
}

gw_status gw_once_forever(const gw_client* client, const char* name, gw_action action,
                          void* context, bool* ran) {
  return RunOnce(client, name, action, context, gradwell::OnceFor::kEver, ran);
}

gw_status gw_checkpoint(const gw_client* client, char** path) {
  return GivePath([&] { return ClientOf(client).Checkpoint(); }, path);
}

gw_status gw_named_checkpoint(const gw_client* client, const char* name, char** path) {
  return GivePath([&] { return ClientOf(client).Checkpoint(TextOf(name, "name")); }, path);
}

gw_status gw_log(const gw_client* client, const char* name, double value) {
  return Guarded([&] { ClientOf(client).Log({{TextOf(name, "name"), value}}); });
}

gw_status gw_save(const gw_client* client, const char* path) {
  return Guarded([&] { ClientOf(client).Save(TextOf(path, "path")); });
}

gw_status gw_load(const gw_client* client, const char* path) {
  return gw_load_with(client, path, nullptr, nullptr, nullptr);
}

gw_status gw_load_with(const gw_client* client, const char* path, const char* const* only,
                       gw_options options, bool* loaded) {
  return Guarded([&] {
    gradwell::LoadOptions chosen = gradwell::ReadLoadOptions(ListOf(options));
    if (only != nullptr) chosen.only = ListOf(only);
    const bool has_loaded = ClientOf(client).Load(TextOf(path, "path"), chosen);
    if (loaded != nullptr) *loaded = has_loaded;
  });
}
