#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd_target.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "fasttts/core/cpu.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::HWY_NAMESPACE {

const char* target_name() {
  return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

}  // namespace fasttts::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts {

HWY_EXPORT(target_name);

const char* simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace fasttts
#endif
