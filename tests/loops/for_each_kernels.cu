#include <fasttts/core/for_each.cuh>

#include "loops/for_each_operations.hpp"

template void fasttts::for_each(Cuda, const Shape<3>&, const test::AddOffsets<Device>&);

// One .cu file may use both. For nvcc, this shows that the operation compiles for the host too.
#ifdef __CUDACC__
template void fasttts::for_each(Cpu, const Shape<3>&, const test::AddOffsets<Host>&);
#endif
