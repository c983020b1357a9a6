#include <cstdio>
#include <fasttts/fasttts.hpp>
#include <vector>

int main() {
  using namespace fasttts;
  const std::vector<float> silence(2560);
  const MelPlan plan(Cpu{}, MelOptions::recipe("hifigan"));
  const HostView<const float, 2> audio(silence.data(), {1, 2560});
  Array<float, 3, Host> mel({1, 80, plan.frames(2560)});
  Array<std::byte, 1, Host> workspace({mel_workspace_bytes(Cpu{}, plan, audio.shape())});
  mel_spectrogram(Cpu{}, plan, audio, {}, {mel.view()}, workspace.view());
  std::printf("silence is %.2f; ", mel.view()(0, 79, 9));
#ifdef FASTTTS_HAS_CUDA
  std::printf("with CUDA, %d GPUs\n", cuda_device_count());
#else
  std::printf("without CUDA\n");
#endif
}
