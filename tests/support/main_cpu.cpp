// Runs the tests once for each SIMD target that is built in and that this machine has.
#define DOCTEST_CONFIG_IMPLEMENT
#include <hwy/targets.h>

#include <cstdio>

#include "support/backend.hpp"

test::Where test::where() { return {3}; }

int main(int argc, char** argv) {
  int failed = 0;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(target);
    std::printf("SIMD target: %s\n", fasttts::simd_target());
    failed |= doctest::Context(argc, argv).run();
  }
  return failed;
}
