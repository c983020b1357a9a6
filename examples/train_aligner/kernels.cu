// Compiles the model's own operations for a GPU.
#include <fasttts/core/for_each.cuh>
#include <stdexcept>

#include "train_aligner/operations.hpp"

using Device = fasttts::Device;

template void fasttts::for_each(Cuda, const Shape<1>&, const trainer::SetSeed<Device>&);
template void fasttts::for_each(Cuda, const Shape<3>&, const trainer::LookUp<Device>&);
template void fasttts::for_each(Cuda, const Shape<3>&, const trainer::AddResidual<Device>&);
template void fasttts::for_each(Cuda, const Shape<1>&, const trainer::CountFrames<Device>&);
template void fasttts::for_each(Cuda, const Shape<2>&, const trainer::Likelihood<Device>&);
template void fasttts::for_each(Cuda, const Shape<2>&, const trainer::SumBySymbol<Device>&);
template void fasttts::for_each(Cuda, const Shape<1>&, const trainer::Adam<Device>&);

void trainer::choose_gpu(int index) {
  const cudaError_t result = cudaSetDevice(index);
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}
