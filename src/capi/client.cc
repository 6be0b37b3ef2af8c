// The C functions of a client as a whole: connecting, elections and saving.
#include <cstring>
#include <new>

#include "capi/boundary.h"

using gradwell::Client;
using namespace gradwell::capi;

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
  return Guarded([&] {
    const bool won = ClientOf(client).Once(TextOf(name, "name"), Throwing(action, context));
    if (ran != nullptr) *ran = won;
  });
}

gw_status gw_checkpoint(const gw_client* client, char** path) {
  return Guarded([&] {
    if (path != nullptr) *path = nullptr;
    const std::string written = ClientOf(client).Checkpoint();
    if (path == nullptr) return;
    *path = strdup(written.c_str());
    if (*path == nullptr) throw std::bad_alloc();
  });
}

gw_status gw_log(const gw_client* client, const char* name, double value) {
  return Guarded([&] { ClientOf(client).Log({{TextOf(name, "name"), value}}); });
}

gw_status gw_save(const gw_client* client, const char* path) {
  return Guarded([&] { ClientOf(client).Save(TextOf(path, "path")); });
}

gw_status gw_load(const gw_client* client, const char* path) {
  return Guarded([&] { ClientOf(client).Load(TextOf(path, "path")); });
}
