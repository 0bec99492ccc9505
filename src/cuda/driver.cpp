#include "cuda/driver.hpp"

#include "platform/text.hpp"

static_assert(CUDA_VERSION >= 12000, "kiln is built with the headers of CUDA 12 or later; set KILN_CUDA_ROOT");

namespace kiln::cuda {

using text::cat;

Driver::Driver(const std::filesystem::path& file) : library_(file) {
  if (!library_) {
    throw Error(ErrorCode::no_driver, cat("no NVIDIA driver was found (", library_.error(),
                                          "); install one, or start the container with access to the GPU"));
  }
  const CUresult result = init_.unchecked(0);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    throw Error(ErrorCode::no_driver, cat(file,
                                          " is the toolkit's stub, not a driver (CUDA_ERROR_STUB_LIBRARY); take "
                                          "the stubs folder off LD_LIBRARY_PATH and install NVIDIA's driver"));
  }
  if (result == CUDA_ERROR_NO_DEVICE) {
    throw Error(ErrorCode::no_device,
                "the NVIDIA driver sees no GPU (CUDA_ERROR_NO_DEVICE); check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  if (result != CUDA_SUCCESS) fail(result, "starting the NVIDIA driver", ErrorCode::no_driver);
  driver_version_(&version_);
}

void Driver::fail(CUresult result, std::string_view action, ErrorCode code) const {
  const char* name = nullptr;
  const char* explanation = nullptr;
  error_name_.unchecked(result, &name);
  error_text_.unchecked(result, &explanation);
  std::string message = cat(action, " failed: ", name != nullptr ? name : cat("error ", static_cast<int>(result)));
  if (explanation != nullptr) message += cat(" (", explanation, ")");
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : code, message);
}

}  // namespace kiln::cuda
