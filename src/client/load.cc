#include "client/load.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "calls/call.h"
#include "calls/id_pages.h"
#include "client/core.h"

namespace gradwell {
namespace {

constexpr size_t kAssignBytes = 8 * kMiB;

void Assign(const OpenParameter& parameter, IdView ids, Bytes values) {
  Call call(parameter.connection());
  call.Write(parameter, wire::ASSIGN, ids, {parameter.spec().dtype, values});
  call.Run();
  if (const std::function<void()>& check = parameter.connection().options().check_interrupt)
    check();
}

void LoadTable(const OpenParameter& table, const SavedTable& saved) {
  const size_t rows_at_once = kAssignBytes / (table.spec().bytes() + sizeof(int64_t));
  std::vector<uint64_t> others;
  const auto erase_others = [&] {
    Call call(table.connection());
    call.Erase(table, others);
    call.Run();
    others.clear();
  };
  VisitIds(table, [&](std::span<const uint64_t> ids) {
    for (const uint64_t id : ids) {
      if (!std::binary_search(saved.ids().begin(), saved.ids().end(), static_cast<int64_t>(id)))
        others.push_back(id);
      if (others.size() == rows_at_once) erase_others();
    }
  });
  erase_others();
  for (size_t first = 0; first < saved.size(); first += rows_at_once) {
    const size_t count = std::min(rows_at_once, saved.size() - first);
    Assign(table, saved.ids().subspan(first, count),
           std::as_bytes(saved.values().subspan(first * saved.dim(), count * saved.dim())));
  }
}

// As it exists, or else as it was saved.
Spec SpecToLoadInto(Catalogue& catalogue, const ModelFile& model, const Spec& saved) {
  const std::shared_ptr<const KnownParameter> known = catalogue.FindVisible(saved.name);
  if (!known) {
    catalogue.CheckCanCreate(saved);
    return saved;
  }
  const Spec& live = known->spec;
  if (live.is_table != saved.is_table || live.dtype != saved.dtype || live.shape != saved.shape) {
    Fail("load {}: it has {} as {}, but the cluster has {}", model.path(), Quoted(saved.name),
         saved.Describe(), live.Describe());
  }
  if (live.init != saved.init) {
    WarnCaller("{} has another initializer than in {}, so ids that have no row read differently",
               Quoted(saved.name), model.path());
  }
  if (const uint64_t most = live.retention.max_rows;
      most != 0 && model.tables().at(live.name).size() > most) {
    WarnCaller("{} has more rows in {} than its max_rows of {}, so some are not kept",
               Quoted(saved.name), model.path(), most);
  }
  return live;
}

void LoadParameter(const Client& client, const ModelFile& model, const Spec& spec) {
  const Bytes values = spec.is_table ? Bytes() : model.file().arrays().at(spec.name).bytes;
  const OpenParameter parameter(ClientCore::ConnectionOf(client),
                                ClientCore::CatalogueOf(client)->OpenOrCreate(spec, values));
  spec.is_table ? LoadTable(parameter, model.tables().at(spec.name))
                : Assign(parameter, {}, values);
}

}  // namespace

void LoadModel(const Client& client, const ModelFile& model) {
  std::vector<Spec> specs;
  for (const auto& [name, saved] : model.specs())
    specs.push_back(SpecToLoadInto(*ClientCore::CatalogueOf(client), model, saved));
  try {
    for (const Spec& spec : specs) LoadParameter(client, model, spec);
  } catch (const Superseded&) {
    throw;
  } catch (const Error&) {
    RethrowAfterChange("; the model was possibly loaded in part, so load it again");
  }
}

}  // namespace gradwell
