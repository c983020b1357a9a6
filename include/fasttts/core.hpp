// What every operation shares: views, lengths, places to run, errors and statuses.
// Views of Eigen types are in <fasttts/core/eigen.hpp>, which needs Eigen.
// To write an operation of your own, include <fasttts/core/for_each.hpp>.
#pragma once

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/array.hpp"
#include "fasttts/core/blas.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/error.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"
#include "fasttts/core/version.hpp"
#include "fasttts/core/view.hpp"
#include "fasttts/core/workspace.hpp"
