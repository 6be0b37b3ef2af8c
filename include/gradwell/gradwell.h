/* Gradwell's C interface. client.h and dataset.h say what each call guarantees.
 *
 * A call that fails returns a status other than GW_OK, makes no handle, and leaves a message for
 * gw_last_error(). Handles may be freed in any order, and freeing NULL does nothing.
 *
 * Options are lists of "name=value" texts that end with NULL, and a NULL list means the defaults:
 *
 *   const char* adagrad[] = {"kind=Adagrad", "lr=0.05", NULL};
 */
#ifndef GRADWELL_GRADWELL_H_
#define GRADWELL_GRADWELL_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* After GW_OK, each stands for the exception of that name in error.h. */
typedef enum gw_status {
  GW_OK = 0,
  GW_ERROR = 1,
  GW_INVALID_ARGUMENT = 2,
  GW_TIMEOUT = 3,
  GW_DATA_LOSS = 4,
  GW_RESOURCE_EXHAUSTED = 5,
  GW_PERMISSION_DENIED = 6
} gw_status;

enum { GW_FLOAT32 = 0, GW_FLOAT64 = 1, GW_INT32 = 2, GW_UINT32 = 3, GW_INT64 = 4, GW_UINT64 = 5 };
typedef int32_t gw_dtype;

typedef struct gw_client gw_client;
/* A tensor or a table. */
typedef struct gw_parameter gw_parameter;
typedef struct gw_dataset gw_dataset;
typedef struct gw_batch gw_batch;

typedef const char* const* gw_options;

/* Of this thread's last call that failed. It lasts until another fails. */
const char* gw_last_error(void);
const char* gw_version(void);
/* Turns `size` bytes into a table id. `salt` may be NULL. */
uint64_t gw_hash(const char* value, size_t size, const char* salt);

/* Clients. With a NULL address, GRADWELL_CLUSTER gives it. */

gw_status gw_connect(const char* address, gw_options options, gw_client** client);
void gw_client_free(gw_client* client);
/* Leaves the cluster now, although handles remain. They must still be freed. */
gw_status gw_close(const gw_client* client);
/* Reports a value, such as the loss, to the dashboard. It never waits. */
gw_status gw_log(const gw_client* client, const char* name, double value);

/* Parameters. */

/* Each creates the parameter, or opens it if it exists. A NULL optimizer allows only assigning. */
gw_status gw_open_tensor(const gw_client* client, const char* name, gw_dtype dtype,
                         const int64_t* shape, size_t rank, const void* initial,
                         gw_options optimizer, gw_parameter** tensor);
gw_status gw_open_table(const gw_client* client, const char* name, size_t dim, gw_options optimizer,
                        gw_options initializer, gw_parameter** table);
/* The same for a table that takes less memory. The options are those of retention.h, and `storage`,
 * which is float32, float16 or bfloat16. */
gw_status gw_open_bounded_table(const gw_client* client, const char* name, size_t dim,
                                gw_options optimizer, gw_options initializer, gw_options retention,
                                gw_parameter** table);
/* Each opens a parameter that must exist. */
gw_status gw_get_tensor(const gw_client* client, const char* name, gw_parameter** tensor);
gw_status gw_get_table(const gw_client* client, const char* name, gw_parameter** table);
void gw_parameter_free(gw_parameter* parameter);
/* The list ends with NULL. Release it, and with it the names, with one free(). */
gw_status gw_names(const gw_client* client, char*** names);
gw_status gw_drop(const gw_client* client, const char* name);

/* Of a tensor, or of one row of a table. The shape lasts as long as the handle. */
gw_status gw_describe(const gw_parameter* parameter, gw_dtype* dtype, const int64_t** shape,
                      size_t* rank);
gw_status gw_count_rows(const gw_parameter* table, uint64_t* rows);
gw_status gw_count_steps(const gw_parameter* parameter, uint64_t* steps);
gw_status gw_erase(const gw_parameter* table, const uint64_t* ids, size_t id_count);
gw_status gw_set_lr(const gw_parameter* parameter, double lr);

/* `count` elements of the parameter's own type. A table has a row of them for each id. */
typedef struct gw_input {
  const gw_parameter* parameter;
  const void* values;
  size_t count;
  const uint64_t* ids;
  size_t id_count;
} gw_input;

typedef struct gw_output {
  const gw_parameter* parameter;
  void* values;
  size_t count;
  const uint64_t* ids;
  size_t id_count;
} gw_output;

/* Each is one round trip. With a batch, the update is applied exactly once for that batch, by
 * whichever trainer; the batch may be NULL. */
gw_status gw_push(const gw_client* client, const gw_input* gradients, size_t count,
                  const gw_batch* batch);
gw_status gw_pull(const gw_client* client, const gw_output* outputs, size_t count);
gw_status gw_push_pull(const gw_client* client, const gw_input* gradients, size_t gradient_count,
                       const gw_output* outputs, size_t output_count, const gw_batch* batch);
gw_status gw_assign(const gw_client* client, const gw_input* values, size_t count);

/* Elections. One trainer runs the action while the others wait. If it returns anything but GW_OK,
 * so does the call, and another trainer is elected. `ran` may be NULL. */

typedef gw_status (*gw_action)(void* context);

/* A NULL group is the default one. Only trainers that are `selected` stand. */
gw_status gw_initialize(const gw_client* client, const char* group, bool selected, gw_action create,
                        void* context, bool* ran);
gw_status gw_once(const gw_client* client, const char* name, gw_action action, void* context,
                  bool* ran);
/* The same for all time, and not only for the data that the client has last looped over. */
gw_status gw_once_forever(const gw_client* client, const char* name, gw_action action,
                          void* context, bool* ran);

/* Saving. */

/* `path` may be NULL. Otherwise release the result with free(). */
gw_status gw_checkpoint(const gw_client* client, char** path);
gw_status gw_named_checkpoint(const gw_client* client, const char* name, char** path);
gw_status gw_save(const gw_client* client, const char* path);
gw_status gw_load(const gw_client* client, const char* path);
/* `only` is a list of names that ends with NULL, or NULL for all. The options are reset_optimizer
 * and again. `loaded` may be NULL. */
gw_status gw_load_with(const gw_client* client, const char* path, const char* const* only,
                       gw_options options, bool* loaded);

/* Datasets. One and its batches are for one thread at a time. */

/* The list of shell patterns ends with NULL. */
gw_status gw_open_dataset(const gw_client* client, const char* name, const char* const* patterns,
                          gw_options options, gw_dataset** dataset);
/* For rows that you read yourself, by gw_batch_indices(). */
gw_status gw_open_counted_dataset(const gw_client* client, const char* name, uint64_t rows,
                                  gw_options options, gw_dataset** dataset);
/* Hands its tasks back. */
void gw_dataset_free(gw_dataset* dataset);

/* Each gives a NULL batch at the end, or where it would wait for this trainer's own batches. */
gw_status gw_next(gw_dataset* dataset, gw_batch** batch);
gw_status gw_next_in_pass(gw_dataset* dataset, uint32_t pass, gw_batch** batch);
/* Whether that was because of the end. */
bool gw_dataset_ended(const gw_dataset* dataset);
/* An optimizer's, in each pass: one for each batch, or with consistency=sync for each round. */
uint64_t gw_dataset_steps(const gw_dataset* dataset);
/* In each pass, among all trainers. */
uint64_t gw_dataset_batches(const gw_dataset* dataset);
/* Ends it for all trainers. */
gw_status gw_dataset_stop(gw_dataset* dataset);
/* Whether it has that pass, and was not stopped before it. */
gw_status gw_dataset_has_pass(gw_dataset* dataset, uint32_t pass, bool* has_pass);

/* What these give lasts as long as the batch. Texts have a size, and need not end with a zero. */
size_t gw_batch_size(const gw_batch* batch);
uint32_t gw_batch_pass(const gw_batch* batch);
/* It is -1 with consistency=async. */
int64_t gw_batch_round(const gw_batch* batch);
uint32_t gw_batch_seed(const gw_batch* batch);
const uint64_t* gw_batch_indices(const gw_batch* batch);
gw_status gw_batch_record(const gw_batch* batch, size_t row, const char** text, size_t* size);
/* A CSV column goes by its name, or its number from 1. */
gw_status gw_batch_cell(gw_batch* batch, size_t row, const char* column, const char** text,
                        size_t* size);

/* Counts the batch as trained, with no update. */
gw_status gw_batch_skip(const gw_batch* batch);
void gw_batch_free(gw_batch* batch);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
