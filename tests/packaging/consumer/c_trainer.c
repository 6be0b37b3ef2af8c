/* Counts the rows of words.csv, and each word in it, through the C interface. */
#include <gradwell/gradwell.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBatchSize = 8 };

struct Model {
  gw_client* client;
  gw_parameter* rows;
  gw_parameter* words;
};

static void Check(gw_status status) {
  if (status == GW_OK) return;
  fprintf(stderr, "%s\n", gw_last_error());
  _Exit(1);
}

static gw_status Create(void* context) {
  const struct Model* model = context;
  const char* add[] = {"kind=SGD", "lr=1", NULL};
  const int64_t start = 1000;
  gw_parameter* made = NULL;
  gw_status status = gw_open_tensor(model->client, "rows", GW_INT64, NULL, 0, &start, NULL, &made);
  gw_parameter_free(made);
  if (status != GW_OK) return status;
  status = gw_open_table(model->client, "words", 1, add, NULL, &made);
  gw_parameter_free(made);
  return status;
}

static void Train(const struct Model* model, gw_batch* batch) {
  const size_t size = gw_batch_size(batch);
  const int64_t count = (int64_t)size;
  uint64_t ids[kBatchSize];
  float gradients[kBatchSize];
  for (size_t row = 0; row < size; ++row) {
    const char* word = NULL;
    size_t length = 0;
    Check(gw_batch_cell(batch, row, "word", &word, &length));
    ids[row] = gw_hash(word, length, "word");
    gradients[row] = -1;
  }
  const gw_input inputs[] = {{model->rows, &count, 1, NULL, 0},
                             {model->words, gradients, size, ids, size}};
  Check(gw_push(model->client, inputs, 2, batch));
}

static gw_status Report(void* context) {
  const struct Model* model = context;
  const uint64_t id = gw_hash("fig", 3, "word");
  int64_t rows = 0;
  float figs = 0;
  const gw_output outputs[] = {{model->rows, &rows, 1, NULL, 0}, {model->words, &figs, 1, &id, 1}};
  Check(gw_pull(model->client, outputs, 2));
  printf("rows %lld, figs %g\n", (long long)rows, figs);
  return gw_save(model->client, "counts.safetensors");
}

int main(void) {
  struct Model model = {NULL, NULL, NULL};
  Check(gw_connect(NULL, NULL, &model.client));
  Check(gw_initialize(model.client, NULL, true, Create, &model, NULL));
  Check(gw_get_tensor(model.client, "rows", &model.rows));
  Check(gw_get_table(model.client, "words", &model.words));

  const char* files[] = {"words.csv", NULL};
  const char* options[] = {"batch_size=8", "passes=2", NULL};
  gw_dataset* data = NULL;
  Check(gw_open_dataset(model.client, "words", files, options, &data));
  for (gw_batch* batch = NULL; Check(gw_next(data, &batch)), batch != NULL; gw_batch_free(batch)) {
    Train(&model, batch);
  }
  Check(gw_once(model.client, "report", Report, &model, NULL));

  gw_dataset_free(data);
  gw_parameter_free(model.rows);
  gw_parameter_free(model.words);
  gw_client_free(model.client);
  return 0;
}
