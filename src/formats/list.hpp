#pragma once

#include "formats/descriptions.hpp"
#include "kiln/format.hpp"

namespace kiln::quant {

/// Calls visit(a value of the format's type, the format, its name, the type's name, its file) for each format.
template <class Visit>
constexpr void for_each_format(const Visit& visit) {
#define KILN_FORMAT(name, NAME, number) \
  visit(gpu::NAME{}, Format::name, #name, #NAME, gpu::kIsFloat<gpu::NAME> ? "quant/floats.cuh" : "quant/" #name ".cuh");
#include "kiln/formats.def"
#undef KILN_FORMAT
}

}  // namespace kiln::quant
