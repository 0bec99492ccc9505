#pragma once

#include "kiln/attention.hpp"
#include "kiln/diagnosis.hpp"
#include "kiln/error.hpp"
#include "kiln/format.hpp"
#include "kiln/kernel.hpp"
#include "kiln/layers.hpp"
#include "kiln/matmul.hpp"
#include "kiln/options.hpp"
#include "kiln/profile.hpp"
#include "kiln/runtime.hpp"
#include "kiln/tensor.hpp"
#include "kiln/warm.hpp"
