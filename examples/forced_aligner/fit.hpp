// Whether a clip's text is what its audio says.
#pragma once

#include <vector>

#include "common/report.hpp"
#include "forced_aligner/cepstra.hpp"
#include "forced_aligner/states.hpp"

namespace aligner {

/// Sets the clip's `fit` and `score`. A frame's score is the log of its squared distance from the
/// nearest of `rivals`, which ignore the text, over that from the mean of its own state.
void set_fit(const Chain& chain, const Path& path, const Frames& frames, const Frames& means,
             const Frames& rivals);

/// Sets and reports the warning of each clip that fits much worse than is typical of its voice.
void warn_of_misfits(std::vector<Clip>& clips, Report& report);

}  // namespace aligner
