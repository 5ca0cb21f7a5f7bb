/* The C interface, for C99, for other languages, and for C++ with another standard library.
 * It needs <dlpack/dlpack.h>, 0.6 or later. docs/embedding.md has an example.
 *
 * A function that fails returns another status than DNNL_OPS_OK, and stores nothing through its
 * pointers. Each handle is freed once, in any order, and freeing NULL does nothing. Threads may
 * share handles, except a stream, options that are being set and an array that is being written. */
#pragma once

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "dnnl_ops/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Later releases may add kinds of failure. */
typedef int dnnl_ops_status;
enum { DNNL_OPS_OK = 0, DNNL_OPS_ERROR = 1, DNNL_OPS_OUT_OF_MEMORY = 2 };

typedef struct dnnl_ops_array dnnl_ops_array;
typedef struct dnnl_ops_options dnnl_ops_options;
typedef struct dnnl_ops_operator dnnl_ops_operator;
typedef struct dnnl_ops_model dnnl_ops_model;
typedef struct dnnl_ops_stream dnnl_ops_stream;

/** An input or an output. A list of them lasts as long as the handle that it came from. */
typedef struct {
  const char* name;
  /** Its `bits` are 0 if the type is not known. */
  DLDataType dtype;
  /** -1 if the rank is not known. */
  int32_t ndim;
  /** A size of -1 may be any. */
  const int64_t* shape;
} dnnl_ops_port;

/** The release of the library that is loaded, such as "2.0.0". */
DNNL_OPS_API const char* dnnl_ops_version(void);
/** Why this thread's latest failed call failed, or "". Its next failure replaces the text. */
DNNL_OPS_API const char* dnnl_ops_last_error(void);

/* Arrays. */

/** Uses the tensor's memory without a copy, so that must last as long as the handle. It must be
 * aligned to its elements, and no stride may be negative. The DLTensor itself is not kept. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_array_wrap(const DLTensor* tensor, dnnl_ops_array** array);
/** Promises that wrapped memory stays as it is, so that a weight is packed once and not on each
 * call. Call it again after a change. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_array_mark_constant(dnnl_ops_array* array);
/** Gives the values in row-major order without gaps: the array's own memory if it is so, and
 * otherwise a copy. The tensor may outlive the handle, and is freed by its `deleter`. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_array_export(const dnnl_ops_array* array,
                                                   DLManagedTensor** tensor);
DNNL_OPS_API void dnnl_ops_array_free(dnnl_ops_array* array);

/* Options. Wherever they are taken, NULL stands for the defaults, and they are not kept. */

DNNL_OPS_API dnnl_ops_status dnnl_ops_options_create(dnnl_ops_options** options);
/** "num_threads"  1 to 1024, or 0, the default, for the process's count.
 *  "is_train"     0, the default, or 1.
 *  "strict_math"  1 keeps the textbook sums, and 0 allows fast ones. The default is the process's.
 *  "optimize"     1, the default, or 0 to run a model's nodes as they are given.
 *  "seed"         Any value. The call's random numbers then follow from it alone.
 * A model keeps those that it was loaded with, and its runs and streams can change only the seed.
 */
DNNL_OPS_API dnnl_ops_status dnnl_ops_options_set(dnnl_ops_options* options, const char* name,
                                                  int64_t value);
DNNL_OPS_API void dnnl_ops_options_free(dnnl_ops_options* options);

/* Operators, with the names and attributes of docs/reference.md. */

/** The values are text, such as "(3,3)" or "True". */
DNNL_OPS_API dnnl_ops_status dnnl_ops_operator_create(const char* name, const char* const* keys,
                                                      const char* const* values, size_t count,
                                                      dnnl_ops_operator** op);
/** These ports have only names. Hidden outputs, which serve the backward operator, come last. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_operator_inputs(const dnnl_ops_operator* op,
                                                      const dnnl_ops_port** ports, size_t* count);
DNNL_OPS_API dnnl_ops_status dnnl_ops_operator_outputs(const dnnl_ops_operator* op,
                                                       const dnnl_ops_port** ports, size_t* count);

enum { DNNL_OPS_MAX_NDIM = 16 };
/** What the output at `index` would be like, for a caller that allocates it. Of the inputs it
 * reads only the shapes and types. `shape` has room for DNNL_OPS_MAX_NDIM sizes. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_operator_infer(const dnnl_ops_operator* op,
                                                     const DLTensor* inputs, size_t input_count,
                                                     size_t index, DLDataType* dtype, int32_t* ndim,
                                                     int64_t* shape);

/** What an operator does with an output. */
enum { DNNL_OPS_SKIP = 0, DNNL_OPS_WRITE = 1, DNNL_OPS_ADD = 3 };
/** Each entry of `outputs` is an array to write into, or NULL, which is replaced by a new array
 * unless it is skipped. `requests` has an entry for each, or is NULL to write all. Outputs after
 * the first `output_count` are skipped. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_operator_run(const dnnl_ops_operator* op,
                                                   const dnnl_ops_options* options,
                                                   dnnl_ops_array* const* inputs,
                                                   size_t input_count, dnnl_ops_array** outputs,
                                                   size_t output_count, const int* requests);
DNNL_OPS_API void dnnl_ops_operator_free(dnnl_ops_operator* op);

/* Models. */

/** Reads an ONNX file, or an MXNet symbol if the name ends in ".json". The parameters of
 * "m-symbol.json" are in "m-0000.params" if `params_path` is NULL. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_model_load(const char* path, const char* params_path,
                                                 const dnnl_ops_options* options,
                                                 dnnl_ops_model** model);
/** The same from the bytes of an ONNX file, which are not kept. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_model_parse(const void* bytes, size_t size,
                                                  const dnnl_ops_options* options,
                                                  dnnl_ops_model** model);
DNNL_OPS_API dnnl_ops_status dnnl_ops_model_inputs(const dnnl_ops_model* model,
                                                   const dnnl_ops_port** ports, size_t* count);
DNNL_OPS_API dnnl_ops_status dnnl_ops_model_outputs(const dnnl_ops_model* model,
                                                    const dnnl_ops_port** ports, size_t* count);
/** Both lists follow the ports. Each entry of `outputs` is an array to write into, or NULL, which
 * is replaced by a new array. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_model_run(const dnnl_ops_model* model,
                                                const dnnl_ops_options* options,
                                                dnnl_ops_array* const* inputs, size_t input_count,
                                                dnnl_ops_array** outputs, size_t output_count);
DNNL_OPS_API void dnnl_ops_model_free(dnnl_ops_model* model);

/* Streams: runs of a model that hand their state on. See docs/generation.md. */

/** Each of the `count` outputs that `from` names feeds the input that `to` names, in the next run.
 * With none, the usual names are paired, such as present.* with past_key_values.*. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_create(const dnnl_ops_model* model,
                                                    const dnnl_ops_options* options,
                                                    const char* const* from, const char* const* to,
                                                    size_t count, dnnl_ops_stream** stream);
/** These two leave out what is carried. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_inputs(const dnnl_ops_stream* stream,
                                                    const dnnl_ops_port** ports, size_t* count);
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_outputs(const dnnl_ops_stream* stream,
                                                     const dnnl_ops_port** ports, size_t* count);
/** `names` is NULL for inputs that follow the ports. Otherwise it names each, and may include
 * carried ones, which replace the state. Each entry of `outputs` must be NULL, and is replaced by a
 * new array. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_run(dnnl_ops_stream* stream, const char* const* names,
                                                 dnnl_ops_array* const* inputs, size_t input_count,
                                                 dnnl_ops_array** outputs, size_t output_count);
/** The positions in the caches that grow. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_length(const dnnl_ops_stream* stream, int64_t* length);
/** Keeps the first positions of each such cache. Other state stays. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_truncate(dnnl_ops_stream* stream, int64_t length);
/** Starts again, and frees the state. */
DNNL_OPS_API dnnl_ops_status dnnl_ops_stream_reset(dnnl_ops_stream* stream);
DNNL_OPS_API void dnnl_ops_stream_free(dnnl_ops_stream* stream);

#ifdef __cplusplus
}
#endif
