// Pre-emphasis, written once and run on a GPU if there is one, and otherwise on the CPU.
#include <cstdio>
#include <fasttts/core/for_each.cuh>

template <class Space>
struct PreEmphasis {
  fasttts::RealInput<2, Space> audio;  // [B,N], of float32, float16 or bfloat16
  fasttts::View<float, 2, Space> out;

  FASTTTS_HOST_DEVICE void operator()(std::int64_t item, std::int64_t n) const {
    const float previous = n > 0 ? fasttts::load(audio, item, n - 1) : 0;
    fasttts::store(out, fasttts::load(audio, item, n) - 0.97F * previous, item, n);
  }
};

template <class Where>
void run(Where where) {
  using Space = fasttts::SpaceOf<Where>;
  float samples[] = {1, 2, 3};
  const fasttts::HostView<float, 2> on_host(samples, {1, 3});
  fasttts::Array<float, 2, Space> audio(on_host.shape());
  fasttts::Array<float, 2, Space> out(on_host.shape());

  fasttts::copy(where, on_host, audio.view());
  fasttts::for_each(where, on_host.shape(), PreEmphasis<Space>{audio.view(), out.view()});
  fasttts::copy(where, out.view(), on_host);
  fasttts::synchronize(where);
  std::printf("%.2f %.2f %.2f\n", samples[0], samples[1], samples[2]);
}

int main() { fasttts::cuda_device_count() > 0 ? run(fasttts::Cuda{}) : run(fasttts::Cpu{}); }
