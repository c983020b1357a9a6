// NVTX, as far as the emulator needs it: each launch is recorded with the range it was made in.
#pragma once

int nvtxRangePushA(const char* name);
int nvtxRangePop();
