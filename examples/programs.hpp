// The programs that the Python package also installs, as fasttts-align and fasttts-features. Each
// takes the arguments of `main`, prints its own errors, and returns the exit status.
#pragma once

namespace example {

int forced_aligner(int argc, const char* const* argv);
int extract_features(int argc, const char* const* argv);

}  // namespace example
