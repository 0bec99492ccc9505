#include "cuda/blas.hpp"

#include <climits>
#include <map>
#include <mutex>

#include "cuda/search.hpp"
#include "platform/text.hpp"

namespace kiln::cuda {
namespace {

using text::cat;

// The few declarations of cublas_api.h that are needed, which spares a build the download of cuBLAS.
using Handle = void*;
constexpr int success = 0;
constexpr int allocation_failed = 3;
constexpr int plain = 0;                      // CUBLAS_OP_N
constexpr int transposed = 1;                 // CUBLAS_OP_T
constexpr int real_f32 = 0;                   // CUDA_R_32F
constexpr int real_f16 = 2;                   // CUDA_R_16F
constexpr int compute_f32 = 68;               // CUBLAS_COMPUTE_32F
constexpr int default_algorithm = -1;         // CUBLAS_GEMM_DEFAULT
constexpr int full_precision_reduction = 16;  // CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
using GemmEx = int(Handle, int, int, int, int, int, const void*, const void*, int, int, const void*, int, int,
                   const void*, void*, int, int, int, int);

constexpr std::string_view unsuited = "not for this GPU and driver";

/// The versions of cuBLAS, as 1000 * major + 10 * minor, that have kernels for a GPU.
struct Versions {
  int first;
  int last;
};

Versions versions_for(int capability) {
  if (capability < 50) return {11000, 11990};
  if (capability < 75) return {11000, 12990};
  if (capability < 89) return {11000, INT_MAX};
  if (capability < 100) return {11080, INT_MAX};
  if (capability == 107) return {13040, INT_MAX};
  return {capability == 110 ? 13000 : 12080, INT_MAX};
}

/// From the file's name, so that a library of the wrong generation is never loaded. 0 stands for what it does not say.
int version_in_name(const Path& file) {
  const std::string version =
      file.filename().string().substr(std::min(file_prefix("cublas").size(), file.filename().string().size()));
  const auto parts = text::split(version, '.');
  const auto number = [&](std::size_t i) {
    return i < parts.size() ? text::parse_number<std::uint8_t>(parts[i]).value_or(0) : 0;
  };
  return 1000 * number(0) + 10 * number(1);
}

/// 0 if it has no such function.
int version_of(const platform::Library& library, const char* get_property) {
  const auto property = library.function<int(int, int*)>(get_property);
  int major = 0;
  int minor = 0;
  if (property == nullptr || property(0, &major) != success || property(1, &minor) != success) return 0;
  return 1000 * major + 10 * minor;
}

/// Empty if nothing speaks against it.
std::string problem_of(const platform::Library& library, const Versions& usable) {
  if (!library) return library.error();
  const int version = version_of(library, "cublasGetProperty");
  if (version < usable.first || version > usable.last) return std::string(unsuited);
  // The loader binds it to the first cuBLASLt of its major version that the process has loaded.
  const int companion = version_of(library, "cublasLtGetProperty");
  return companion == 0 || companion == version ? "" : "the cuBLASLt of another release is already loaded";
}

int type_of(Gemm::Type type) { return type == Gemm::Type::f16 ? real_f16 : real_f32; }

int narrow(std::int64_t size) {
  if (size < 0 || size > INT_MAX) throw Error(ErrorCode::invalid_argument, cat("cuBLAS takes no size of ", size));
  return static_cast<int>(size);
}

}  // namespace

struct Blas::State {
  struct InContext {
    Handle handle = nullptr;
    Memory marker;  ///< tells whether the context, and so the handle, still exists
  };

  State(GpuPtr owner, Path path, platform::Library loaded)
      : gpu(std::move(owner)), file(std::move(path)), library(std::move(loaded)) {}

  template <class Signature, class... Arguments>
  void call(const char* symbol, Arguments... arguments) const {
    const auto function = library.function<Signature>(symbol);
    if (function == nullptr) throw Error(ErrorCode::driver_failed, cat(file, " lacks ", symbol));
    const int status = function(arguments...);
    if (status == success) return;
    const auto name = library.function<const char*(int)>("cublasGetStatusName");
    throw Error(status == allocation_failed ? ErrorCode::out_of_memory : ErrorCode::driver_failed,
                cat(symbol, " failed: ", name != nullptr ? name(status) : cat("status ", status)));
  }

  Handle handle_in(ContextId context) {
    if (const auto found = handles.find(context); found != handles.end()) return found->second.handle;
    const RelaxedCapture relaxed(gpu->driver());
    InContext made{.marker = Memory(gpu, 1)};
    call<int(Handle*)>("cublasCreate_v2", &made.handle);
    Handle handle = handles.emplace(context, std::move(made)).first->second.handle;
    call<int(Handle, int)>("cublasSetMathMode", handle, full_precision_reduction);
    return handle;
  }

  GpuPtr gpu;
  Path file;
  platform::Library library;
  std::mutex mutex;
  std::map<ContextId, InContext> handles;
};

Blas::Blas(GpuPtr gpu, const std::vector<Path>& libraries) {
  Versions usable = versions_for(gpu->capability());
  usable.last = std::min(usable.last, gpu->driver().version() / 1000 * 1000 + 990);

  std::multimap<int, Path, std::greater<>> newest_first;
  for (const Path& file : libraries) newest_first.emplace(version_in_name(file), file);
  std::string passed_over;
  for (const auto& [named, file] : newest_first) {
    std::string problem(unsuited);
    if (const int major = named / 1000; major == 0 || (major >= usable.first / 1000 && major <= usable.last / 1000)) {
      load_siblings(file, file_prefix("cublasLt", major));
      platform::Library library(file);
      problem = problem_of(library, usable);
      if (problem.empty()) {
        state_ = std::make_unique<State>(std::move(gpu), file, std::move(library));
        return;
      }
    }
    passed_over += cat(" (", file, ": ", problem, ")");
  }
  throw Error(ErrorCode::driver_failed,
              cat("no usable cuBLAS was found", passed_over, "; install cuBLAS ", usable.last / 1000));
}

Blas::~Blas() {
  for (const auto& entry : state_->handles) {
    if (!entry.second.marker.exists()) continue;
    clean_up(*state_->gpu, [&](const Driver&) { state_->call<int(Handle)>("cublasDestroy_v2", entry.second.handle); });
  }
}

// As its manual advises.
std::size_t Blas::workspace_bytes() const { return std::size_t{state_->gpu->capability() >= 90 ? 32U : 4U} << 20; }

const Path& Blas::file() const { return state_->file; }

void Blas::gemm(const Gemm& product) const {
  const auto stride = [](std::int64_t given, std::int64_t dense) { return narrow(given != 0 ? given : dense); };
  const int input = type_of(product.input);
  const ContextScope scope(*state_->gpu);
  const std::scoped_lock lock(state_->mutex);
  Handle handle = state_->handle_in(scope.id());
  // Setting the stream forgets the workspace, so that comes second.
  state_->call<int(Handle, CUstream)>("cublasSetStream_v2", handle, product.stream);
  if (!product.workspace.empty()) {
    state_->call<int(Handle, void*, std::size_t)>("cublasSetWorkspace_v2", handle, product.workspace.data(),
                                                  product.workspace.size());
  }
  // cuBLAS counts in columns, so what it computes is the transpose: y' = w x'.
  state_->call<GemmEx>("cublasGemmEx", handle, transposed, plain, narrow(product.rows), narrow(product.tokens),
                       narrow(product.columns), &product.alpha, product.w, input, narrow(product.columns), product.x,
                       input, stride(product.x_stride, product.columns), &product.beta, product.y,
                       type_of(product.output), stride(product.y_stride, product.rows), compute_f32, default_algorithm);
}

}  // namespace kiln::cuda
