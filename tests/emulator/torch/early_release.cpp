// A planted fault. A slot is released with no event, so its next upload does not wait for the work
// that still reads it.
#include "fasttts/data/staging.hpp"

void fasttts::StagingSlot::release(Cuda /*where*/) {}
