// Numbers a corpus's speakers, and balances them and its languages.
#pragma once

#include "fasttts/data/loader.hpp"

namespace fasttts::detail {

/// Each function counts only the clips that have `samples`.
///
/// It fills in `names` if they are needed and were not given.
std::vector<std::int64_t> speaker_ids_of(const std::vector<Clip>& clips,
                                         const std::vector<std::int64_t>& samples,
                                         std::vector<std::string>& names);

/// The options' weights after any balancing. It is empty if they ask for neither.
std::vector<double> weights_of(const std::vector<Clip>& clips,
                               const std::vector<std::int64_t>& samples,
                               const LoaderOptions& options);

}  // namespace fasttts::detail
