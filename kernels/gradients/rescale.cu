#include "fasttts/gradients/detail/rescale.hpp"

#include "gradients/tensor_list.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

struct Rescale {
  static constexpr int max_threads = TensorList::threads;
  static constexpr int min_blocks = 1;

  Rescaling<Device> job;

  FASTTTS_DEVICE void operator()() const {
    const std::int64_t first = std::int64_t{simt::block_index()} * TensorList::piece_size;
    const auto count =
        static_cast<int>(simt::min(job.to.extent(0) - first, TensorList::piece_size));
    const float own = job.weights != nullptr ? simt::load(job.weights) : 1;
    const float factor = job.weights != nullptr ? own / simt::load(job.weights + 1) : 1;
    job.to.visit([&](auto target) {
      using To = std::remove_pointer_t<decltype(target.data())>;
      To* to = target.data() + first;
      if (job.from.data() == nullptr || own == 0) {
        for (int i = simt::thread_index(); i < count; i += max_threads)
          simt::store(to + i, simt::from_float<To>(job.constant));
        return;
      }
      job.from.visit([&](auto source) { scale(source.data() + first, to, count, factor); });
    });
  }

  template <class From, class To>
  static FASTTTS_DEVICE void scale(const From* from, To* to, int count, float factor) {
    for_each_vec4(const_cast<From*>(from), count,
                  [&](Vec4Ref<From> vec4, simt::Pack<From, 4> pack) {
                    simt::Pack<To, 4> scaled;
                    FASTTTS_UNROLL
                    for (int i = 0; i < 4; ++i)
                      scaled[i] = simt::from_float<To>(simt::to_float(pack[i]) * factor);
                    Vec4Ref<To>{to + (vec4.values - from), vec4.count}.store(scaled);
                  });
  }
};

void rescale(Cuda where, const Rescaling<Device>& job) {
  const NvtxRange range("fasttts::GradientReducer");
  if (job.to.extent(0) == 0) return;
  simt::launch("GradientReducer", where,
               {ceil_div(job.to.extent(0), TensorList::piece_size), Rescale::max_threads},
               Rescale{job});
}

}  // namespace fasttts::detail
