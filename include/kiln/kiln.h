// kiln for C99 and later, and for the foreign-function interfaces of other languages. Each name stands for the C++
// one that it resembles, whose header has the details.
//
// Start every struct as all zeros: a field that is 0 or null takes its default. kiln keeps no pointer into a struct
// after the call. A handle may be used from any thread, and may outlive the handle that it came from. Destroying a
// null handle does nothing.
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "export.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Of the library that was loaded, such as "0.1.0".
KILN_API const char* kiln_version(void);

// Errors: kiln/error.hpp

typedef int32_t kiln_status;
enum {
  KILN_OK,
  KILN_INVALID_ARGUMENT,
  KILN_REFUSED,      ///< no candidate passes the gate
  KILN_NO_COMPILER,  ///< no installed NVRTC serves this GPU
  KILN_COMPILE_FAILED,
  KILN_NOT_CACHED,  ///< a miss while compiling is turned off
  KILN_NO_DRIVER,
  KILN_NO_DEVICE,
  KILN_OUT_OF_MEMORY,  ///< on the device or the host
  KILN_LAUNCH_FAILED,
  KILN_DRIVER_FAILED,
  KILN_BAD_FILE,
  KILN_UNEXPECTED = -1,  ///< such as an exception from a callback
};

/// The cause and the remedy of this thread's last failure. It lasts until the next one.
KILN_API const char* kiln_last_error(void);

// The runtime: kiln/options.hpp, kiln/profile.hpp and kiln/runtime.hpp

typedef struct kiln_runtime kiln_runtime;
typedef struct kiln_device kiln_device;
typedef struct CUstream_st* kiln_stream;  ///< the same type as CUstream and cudaStream_t

enum { KILN_ON = 1, KILN_OFF };
enum { KILN_PRECISION_F16 = 1, KILN_PRECISION_INT8, KILN_PRECISION_FP4 };
enum { KILN_LOG_ERROR = 1, KILN_LOG_WARN, KILN_LOG_INFO, KILN_LOG_DEBUG };

/// A field that is 0 or null takes its variable, then the default.
typedef struct kiln_options {
  const char* cache_dir;
  const char* const* cache_readonly;
  size_t cache_readonly_count;
  uint64_t cache_max_bytes;
  const char* cache_remote;
  int32_t cache_shared;  ///< KILN_ON or KILN_OFF
  const char* nvrtc;
  int32_t compile;    ///< KILN_ON or KILN_OFF
  int32_t precision;  ///< KILN_PRECISION_...
  const char* record;
  const char* target;
  int32_t smpbo;
  int32_t pdl;                                                  ///< KILN_ON or KILN_OFF
  int32_t log_level;                                            ///< KILN_LOG_...
  void (*log)(void* context, int32_t level, const char* text);  ///< must not call kiln
  void* log_context;
  uint64_t reserved[8];  ///< for later options; leave them 0
} kiln_options;

typedef struct kiln_profile {
  const char* name;
  int32_t capability;  ///< 10 * major + minor
  int32_t smpbo;
  int32_t multiprocessors;
  bool no_tensor_cores;
  int32_t driver_version;
} kiln_profile;

/// `options` may be null.
KILN_API kiln_status kiln_runtime_create(const kiln_options* options, kiln_runtime** runtime);
KILN_API void kiln_runtime_destroy(kiln_runtime* runtime);
KILN_API kiln_status kiln_runtime_device_count(const kiln_runtime* runtime, int32_t* count);
KILN_API kiln_status kiln_runtime_device(const kiln_runtime* runtime, int32_t index, kiln_device** device);
KILN_API kiln_status kiln_runtime_target(const kiln_runtime* runtime, const char* name, kiln_device** device);
KILN_API kiln_status kiln_runtime_profile(const kiln_runtime* runtime, const kiln_profile* profile,
                                          kiln_device** device);

/// Adds the cache entries that kiln_warm_kernels(EMBED) of CMake has written. They are copied.
KILN_API kiln_status kiln_runtime_add_cache(const kiln_runtime* runtime, const void* entries, size_t bytes);

KILN_API void kiln_device_destroy(kiln_device* device);
/// The name lasts as long as the device.
KILN_API kiln_status kiln_device_profile(const kiln_device* device, kiln_profile* profile);
/// `captured` may be null.
KILN_API kiln_status kiln_device_release_scratch(const kiln_device* device, kiln_stream captured);

// Your own kernels: kiln/kernel.hpp

typedef struct kiln_kernel kiln_kernel;
struct CUfunc_st;

enum {
  KILN_FEATURE_F16_MATH = 1 << 0,
  KILN_FEATURE_DP4A = 1 << 1,
  KILN_FEATURE_MMA_K8 = 1 << 2,
  KILN_FEATURE_MMA_K16 = 1 << 3,
  KILN_FEATURE_CP_ASYNC = 1 << 4,
  KILN_FEATURE_MBARRIER = 1 << 5,
  KILN_FEATURE_MMA_FP8 = 1 << 6,
  KILN_FEATURE_CLUSTER = 1 << 7,
  KILN_FEATURE_BULK_COPY = 1 << 8,
  KILN_FEATURE_SETMAXNREG = 1 << 9,
  KILN_FEATURE_WGMMA = 1 << 10,
  KILN_FEATURE_TCGEN05 = 1 << 11,
  KILN_FEATURE_BLOCK_SCALED_MMA = 1 << 12,
  KILN_FEATURE_CVT_E2M1 = 1 << 13,
};

/// A header in memory, a macro, or a rejected candidate and the reason.
typedef struct kiln_named_text {
  const char* name;
  const char* text;
} kiln_named_text;

typedef struct kiln_candidate {
  const char* name;
  const char* source;  ///< the text, or
  const char* file;    ///< a file that holds it
  const char* entry;
  const char* const* include_dirs;
  size_t include_dir_count;
  const kiln_named_text* headers;
  size_t header_count;
  const kiln_named_text* definitions;
  size_t definition_count;
  const char* const* options;
  size_t option_count;
  uint64_t needs;  ///< KILN_FEATURE_..., joined with |
  int32_t shared_bytes;
  int32_t threads;
  bool pdl;
} kiln_candidate;

/// Its pointers last as long as the kernel.
typedef struct kiln_kernel_info {
  size_t index;  ///< of the chosen candidate
  const char* name;
  const kiln_named_text* rejected;  ///< each of the `index` before it
  const char* target;
  const char* compiler;
  const char* key;
  bool from_cache;
  const void* code;
  size_t code_bytes;
} kiln_kernel_info;

typedef struct kiln_launch {
  uint32_t grid[3];   ///< x is taken as it is; y and z default to 1
  uint32_t block[3];  ///< likewise
  kiln_stream stream;
  int32_t shared_bytes;  ///< default: the candidate's, which is also the most
  uint32_t cluster;
} kiln_launch;

typedef struct kiln_grouping {
  uint32_t cluster[3];  ///< in place of kiln_launch's; each defaults to 1
  bool cooperative;
} kiln_grouping;

typedef struct kiln_resources {
  int32_t registers;
  int32_t static_shared_bytes;
  int32_t local_bytes;
} kiln_resources;

/// The first candidate that this GPU can run, from the cache or compiled now.
KILN_API kiln_status kiln_kernel_create(const kiln_device* device, const kiln_candidate* candidates, size_t count,
                                        kiln_kernel** kernel);
/// The same as PTX.
KILN_API kiln_status kiln_kernel_create_ptx(const kiln_device* device, const kiln_candidate* candidate,
                                            kiln_kernel** kernel);
/// The fastest candidate. `launch` is lent each to launch on `stream`, and ends the call by returning a failure.
KILN_API kiln_status kiln_kernel_create_fastest(const kiln_device* device, const kiln_candidate* candidates,
                                                size_t count, const char* problem, kiln_stream stream,
                                                kiln_status (*launch)(void* context, const kiln_kernel* kernel),
                                                void* context, kiln_kernel** kernel);
/// Another kernel of the same compile, as a new handle.
KILN_API kiln_status kiln_kernel_sibling(const kiln_kernel* kernel, const char* name, kiln_kernel** sibling);
KILN_API void kiln_kernel_destroy(kiln_kernel* kernel);
KILN_API kiln_status kiln_kernel_describe(const kiln_kernel* kernel, kiln_kernel_info* info);
/// `values` holds the address of each argument, and `sizes` its size, which is checked against the kernel's.
KILN_API kiln_status kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch* launch, const void* const* values,
                                        const size_t* sizes, size_t count);
KILN_API kiln_status kiln_kernel_launch_grouped(const kiln_kernel* kernel, const kiln_launch* launch,
                                                const kiln_grouping* grouping, const void* const* values,
                                                const size_t* sizes, size_t count);
/// `bytes` may be null.
KILN_API kiln_status kiln_kernel_global(const kiln_kernel* kernel, const char* name, void** address, size_t* bytes);
/// The C++ types of its parameters, such as "float const*, int", for as long as the kernel lives. Null where its symbol
/// does not tell, as with extern "C", or kiln was built by MSVC.
KILN_API kiln_status kiln_kernel_parameters(const kiln_kernel* kernel, const char** types);
/// Gives a CUfunction.
KILN_API kiln_status kiln_kernel_function(const kiln_kernel* kernel, struct CUfunc_st** function);
KILN_API kiln_status kiln_kernel_resources(const kiln_kernel* kernel, kiln_resources* resources);
/// A `shared_bytes` below 0 stands for the candidate's.
KILN_API kiln_status kiln_kernel_occupancy(const kiln_kernel* kernel, int32_t threads, int32_t shared_bytes,
                                           int32_t* blocks);

// Formats: kiln/format.hpp

/// GGUF's type numbers: KILN_F32, KILN_Q4_K and so on.
typedef int32_t kiln_type;
enum {
#define KILN_FORMAT(name, NAME, number) KILN_##NAME = (number),
#include "formats.def"
#undef KILN_FORMAT
  KILN_I32 = 26,  ///< only for a tensor
  KILN_I64 = 27,  ///< likewise
};

KILN_API kiln_status kiln_parse_format(const char* text, kiln_type* format);
KILN_API kiln_status kiln_row_bytes(kiln_type format, int64_t columns, size_t* bytes);
/// Decodes whole blocks on the host.
KILN_API kiln_status kiln_decode(kiln_type format, const void* blocks, size_t bytes, float* values, size_t count);

// Products with constant weights: kiln/matmul.hpp

typedef struct kiln_weights kiln_weights;

typedef struct kiln_weights_shape {
  kiln_type format;
  int64_t rows;
  int64_t columns;
  int64_t matrices;  ///< default: 1
} kiln_weights_shape;

enum { KILN_ACTIVATION_SILU, KILN_ACTIVATION_GELU, KILN_ACTIVATION_RELU, KILN_ACTIVATION_SWIGLU_OAI };

typedef struct kiln_matmul_args {
  float* y;
  const float* x;
  int64_t tokens;  ///< taken as it is
  kiln_stream stream;
  int64_t y_stride;
  int64_t x_stride;
  const float* bias;
  const kiln_weights* gate;
  const float* gate_bias;
  int32_t activation;  ///< KILN_ACTIVATION_...
  const float* residual;
  const int32_t* experts;
  int32_t experts_used;
  bool x_per_expert;
} kiln_matmul_args;

KILN_API kiln_status kiln_weights_create(const kiln_device* device, const kiln_weights_shape* shape, const void* data,
                                         size_t bytes, kiln_weights** weights);
KILN_API void kiln_weights_destroy(kiln_weights* weights);
KILN_API kiln_status kiln_weights_download(const kiln_weights* weights, void* data, size_t bytes);
KILN_API kiln_status kiln_matmul(const kiln_weights* weights, const kiln_matmul_args* args);

// Attention: kiln/attention.hpp

/// In bytes.
typedef struct kiln_attention_strides {
  int64_t token;
  int64_t head;
  int64_t sequence;
} kiln_attention_strides;

typedef struct kiln_attention_args {
  int64_t queries;  ///< this and the next two are taken as they are
  int64_t keys;
  int32_t heads;
  int32_t kv_heads;
  int32_t head_size;
  int32_t value_size;
  int32_t sequences;
  kiln_type key_format;  ///< this and the next have no default, since 0 is KILN_F32
  kiln_type value_format;
  float* y;
  const float* q;
  const void* k;
  const void* v;
  kiln_stream stream;
  const kiln_attention_strides *y_strides, *q_strides, *k_strides, *v_strides;
  bool causal;
  const void* mask;
  int32_t mask_heads;
  int32_t mask_sequences;
  const kiln_attention_strides* mask_strides;
  const int32_t* key_counts;
  float scale;  ///< default: 1 / sqrt(head_size)
  float softcap;
  float alibi_max_bias;
  const float* sinks;
} kiln_attention_args;

KILN_API kiln_status kiln_attention(const kiln_device* device, const kiln_attention_args* args);

// The rest of a layer: kiln/tensor.hpp and kiln/layers.hpp

/// An optional operand is left out by leaving `data` null.
typedef struct kiln_tensor {
  void* data;
  kiln_type type;
  int64_t sizes[4];    ///< in elements
  int64_t strides[4];  ///< in bytes
} kiln_tensor;

/// A tensor without gaps, of up to four dimensions.
KILN_API kiln_status kiln_dense(void* data, kiln_type type, const int64_t* sizes, size_t count, kiln_tensor* tensor);

enum {
  KILN_OP_ADD,
  KILN_OP_SUBTRACT,
  KILN_OP_MULTIPLY,
  KILN_OP_DIVIDE,
  KILN_OP_SWIGLU_OAI,
  KILN_OP_SCALE,
  KILN_OP_CLAMP,
  KILN_OP_RELU,
  KILN_OP_SILU,
  KILN_OP_GELU,
  KILN_OP_GELU_ERF,
  KILN_OP_GELU_QUICK,
  KILN_OP_SIGMOID,
  KILN_OP_TANH,
};

typedef struct kiln_step {
  int32_t op;  ///< KILN_OP_...
  kiln_tensor operand;
  float a;
  float b;
} kiln_step;

typedef struct kiln_norm_args {
  kiln_tensor y, x, residual, sum, weight, bias;
  float epsilon;  ///< taken as it is
  bool centered;
  kiln_stream stream;
} kiln_norm_args;

typedef struct kiln_softmax_args {
  kiln_tensor y, x, mask, sinks;
  float scale;
  float max_bias;
  kiln_stream stream;
} kiln_softmax_args;

typedef struct kiln_rope_part {
  kiln_tensor y, x, norm_weight, slots;
  bool store_only;  ///< for values, which do not rotate
} kiln_rope_part;

typedef struct kiln_rope_args {
  const kiln_rope_part* parts;
  size_t part_count;
  kiln_tensor positions;
  int32_t dimensions;
  int32_t offset;
  bool neox;
  float base;
  kiln_tensor frequency_factors;
  float frequency_scale;
  float attention_factor;
  float yarn_factor;
  int32_t original_context;
  float beta_fast;
  float beta_slow;
  float norm_epsilon;  ///< taken as it is
  kiln_stream stream;
} kiln_rope_args;

enum { KILN_SCORING_NONE = 1, KILN_SCORING_SOFTMAX, KILN_SCORING_SIGMOID, KILN_SCORING_SOFTMAX_OF_CHOSEN };

typedef struct kiln_routing_args {
  kiln_tensor experts, weights, logits, bias;
  int32_t scoring;  ///< KILN_SCORING_...; default: softmax
  bool normalize;
  float least_sum;
  float scale;
  kiln_stream stream;
} kiln_routing_args;

KILN_API kiln_status kiln_matmul_views(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* a,
                                       const kiln_tensor* x, kiln_stream stream);
KILN_API kiln_status kiln_elementwise(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                                      const kiln_step* steps, size_t step_count, kiln_stream stream);
KILN_API kiln_status kiln_copy(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                               kiln_stream stream);
KILN_API kiln_status kiln_get_rows(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* table,
                                   const kiln_tensor* rows, kiln_stream stream);
KILN_API kiln_status kiln_get_weight_rows(const kiln_tensor* y, const kiln_weights* table, const kiln_tensor* rows,
                                          kiln_stream stream);
KILN_API kiln_status kiln_set_rows(const kiln_device* device, const kiln_tensor* table, const kiln_tensor* x,
                                   const kiln_tensor* rows, kiln_stream stream);
KILN_API kiln_status kiln_add_rows(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                                   const kiln_tensor* table, const kiln_tensor* rows, kiln_stream stream);
KILN_API kiln_status kiln_sum_rows(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                                   kiln_stream stream);
KILN_API kiln_status kiln_normalize(const kiln_device* device, const kiln_norm_args* args);
KILN_API kiln_status kiln_softmax(const kiln_device* device, const kiln_softmax_args* args);
KILN_API kiln_status kiln_rope(const kiln_device* device, const kiln_rope_args* args);
KILN_API kiln_status kiln_select_experts(const kiln_device* device, const kiln_routing_args* args);
/// `residual` may be null.
KILN_API kiln_status kiln_combine_experts(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                                          const kiln_tensor* weights, const kiln_tensor* residual, kiln_stream stream);

// Warm-up: kiln/warm.hpp

typedef struct kiln_warmup kiln_warmup;

typedef struct kiln_candidates {
  const kiln_candidate* candidates;
  size_t count;
} kiln_candidates;

typedef struct kiln_warm_request {
  kiln_device* const* devices;
  size_t device_count;
  const kiln_weights_shape* weights;
  size_t weights_count;
  const kiln_type* kv_formats;
  size_t kv_format_count;
  const int32_t* head_sizes;
  size_t head_size_count;
  const kiln_type* views;
  size_t view_count;
  const kiln_candidates* kernels;
  size_t kernel_count;
  const char* const* records;
  size_t record_count;
  bool general;
  int32_t jobs;
  bool check;
  /// Called from the workers, one call at a time.
  void (*progress)(void* context, size_t done, size_t total, const char* kernel);
  void* progress_context;
  uint64_t reserved[8];  ///< for later options; leave them 0
} kiln_warm_request;

/// Its pointers last as long as the warm-up.
typedef struct kiln_warm_result {
  size_t compiled;
  size_t cached;
  size_t bytes;
  int32_t lowest_driver;
  const kiln_named_text* skipped;  ///< a target and the reason
  size_t skipped_count;
  const char* const* missing;
  size_t missing_count;
} kiln_warm_result;

/// Starts to fill the cache in the background.
KILN_API kiln_status kiln_warmup_create(const kiln_warm_request* request, kiln_warmup** warmup);
/// Drops what has not begun and waits for the rest.
KILN_API void kiln_warmup_destroy(kiln_warmup* warmup);
KILN_API kiln_status kiln_warmup_wait(kiln_warmup* warmup, kiln_warm_result* result);

#ifdef __cplusplus
}
#endif

#endif
