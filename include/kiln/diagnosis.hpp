#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kiln/runtime.hpp"

namespace kiln {

/// What kiln finds on this machine. A `problem` is empty, or says what is wrong and what to do.
struct Diagnosis {
  struct Compiler {
    std::filesystem::path file;
    std::string version;
    std::vector<int> architectures;
    std::string problem;
  };
  struct Gpu {
    int index = 0;
    Profile profile;
    std::string target;    ///< such as "sm_90a"; empty if no compiler serves it
    std::string compiler;  ///< the version that serves it
    std::vector<Feature> features;
    std::string problem;
    std::filesystem::path cublas;
    std::string cublas_problem;
  };

  int driver_version = 0;
  std::string driver_problem;
  std::vector<Gpu> gpus;
  std::vector<Compiler> compilers;  ///< newest first
  std::string compiler_problem;     ///< set if none is usable
  std::vector<std::filesystem::path> cublas;
  std::filesystem::path cache_dir;  ///< empty if there is none
  std::vector<std::filesystem::path> cache_readonly;
};

KILN_API Diagnosis diagnose(const Runtime& runtime);

}  // namespace kiln
