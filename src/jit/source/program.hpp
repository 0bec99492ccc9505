// Hands a graph of sources to NVRTC, each text as the user wrote it.
//
// NVRTC reads files in the usual order of search, but knows a header in memory only by the very name that it was given,
// and prefers it to any file. Mostly that finds the right files. Where it would not, copies are laid out in a temporary
// folder.
#pragma once

#include <filesystem>

#include "cuda/nvrtc.hpp"
#include "jit/source/outside.hpp"

namespace kiln::jit {

/// Whether program_in_place() gives NVRTC the files of the graph.
bool can_be_read_in_place(const Sources& sources);

/// Both give a program's texts, and the options that say where files are.
cuda::Program program_in_place(const Sources& sources, const Toolkit& toolkit);

/// Writes to `folder` what is not yet there, and throws if it cannot. The toolkit stays where it is.
cuda::Program program_in_copies(const Sources& sources, const Toolkit& toolkit, const std::filesystem::path& folder);

}  // namespace kiln::jit
