// The C functions of datasets and batches.
#include "capi/boundary.h"

using namespace gradwell;
using namespace gradwell::capi;

namespace {

gw_batch* HandleOf(std::optional<Batch> batch) {
  return batch ? new gw_batch{std::move(*batch)} : nullptr;
}

template <class Texts>
void GiveText(const Texts& texts, size_t row, const char** text, size_t* size) {
  if (texts.empty()) Fail("the batch's dataset has no files, and so no records");
  if (row >= texts.size()) Fail("the batch has {} rows, and no row {}", texts.size(), row);
  Required(text, "text") = texts[row].data();
  Required(size, "size") = texts[row].size();
}

}  // namespace

gw_status gw_open_dataset(const gw_client* client, const char* name, const char* const* patterns,
                          gw_options options, gw_dataset** dataset) {
  return Guarded([&] {
    gw_dataset*& result = ResultAt(dataset, "dataset");
    result = new gw_dataset{ClientOf(client).OpenDataset(TextOf(name, "name"), ListOf(patterns),
                                                         ReadDatasetOptions(ListOf(options)))};
  });
}

gw_status gw_open_counted_dataset(const gw_client* client, const char* name, uint64_t rows,
                                  gw_options options, gw_dataset** dataset) {
  return Guarded([&] {
    gw_dataset*& result = ResultAt(dataset, "dataset");
    result = new gw_dataset{ClientOf(client).OpenDataset(TextOf(name, "name"), rows,
                                                         ReadDatasetOptions(ListOf(options)))};
  });
}

void gw_dataset_free(gw_dataset* dataset) { delete dataset; }

gw_status gw_next(gw_dataset* dataset, gw_batch** batch) {
  return Guarded([&] {
    gw_batch*& result = ResultAt(batch, "batch");
    result = HandleOf(Required(dataset, "dataset").dataset.Next());
  });
}

gw_status gw_next_in_pass(gw_dataset* dataset, uint32_t pass, gw_batch** batch) {
  return Guarded([&] {
    gw_batch*& result = ResultAt(batch, "batch");
    result = HandleOf(Required(dataset, "dataset").dataset.NextInPass(pass));
  });
}

bool gw_dataset_ended(const gw_dataset* dataset) {
  return dataset == nullptr || dataset->dataset.ended();
}

uint64_t gw_dataset_steps(const gw_dataset* dataset) {
  return dataset != nullptr ? dataset->dataset.steps() : 0;
}

uint64_t gw_dataset_batches(const gw_dataset* dataset) {
  return dataset != nullptr ? dataset->dataset.batches() : 0;
}

gw_status gw_dataset_stop(gw_dataset* dataset) {
  return Guarded([&] { Required(dataset, "dataset").dataset.Stop(); });
}

gw_status gw_dataset_has_pass(gw_dataset* dataset, uint32_t pass, bool* has_pass) {
  return Guarded(
      [&] { Required(has_pass, "has_pass") = Required(dataset, "dataset").dataset.HasPass(pass); });
}

size_t gw_batch_size(const gw_batch* batch) { return batch != nullptr ? batch->batch.size() : 0; }

uint32_t gw_batch_pass(const gw_batch* batch) {
  return batch != nullptr ? batch->batch.pass_index() : 0;
}

int64_t gw_batch_round(const gw_batch* batch) {
  const std::optional<uint64_t> round = batch != nullptr ? batch->batch.round() : std::nullopt;
  return round ? static_cast<int64_t>(*round) : -1;
}

uint32_t gw_batch_seed(const gw_batch* batch) { return batch != nullptr ? batch->batch.seed() : 0; }

const uint64_t* gw_batch_indices(const gw_batch* batch) {
  return batch != nullptr ? batch->batch.indices().data() : nullptr;
}

gw_status gw_batch_record(const gw_batch* batch, size_t row, const char** text, size_t* size) {
  return Guarded([&] { GiveText(Required(batch, "batch").batch.records(), row, text, size); });
}

gw_status gw_batch_cell(gw_batch* batch, size_t row, const char* column, const char** text,
                        size_t* size) {
  return Guarded([&] {
    const std::string name = TextOf(column, "column");
    std::vector<std::string>& cells = Required(batch, "batch").columns[name];
    if (cells.empty()) cells = batch->batch.Column(name);
    GiveText(cells, row, text, size);
  });
}

gw_status gw_batch_skip(const gw_batch* batch) {
  return Guarded([&] { Required(batch, "batch").batch.Skip(); });
}

void gw_batch_free(gw_batch* batch) { delete batch; }
