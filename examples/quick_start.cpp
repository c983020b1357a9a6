// Aligns 3 tokens to 6 frames. For a GPU, put Cuda{stream} for Cpu{} and Device for Host.
#include <cstdio>
#include <fasttts/fasttts.hpp>

int main() try {
  using namespace fasttts;
  const float cells[6][3] = {{9, 0, 0}, {9, 0, 0}, {0, 9, 0}, {0, 0, 9}, {0, 0, 9}, {0, 0, 9}};
  const HostView<const float, 3> scores(&cells[0][0], {1, 6, 3});  // [batch, frames, tokens]

  Array<std::int32_t, 2, Host> durations({1, 3});
  Array<std::int32_t, 2, Host> frame_tokens({1, 6});
  Array<Status, 1, Host> status({1});
  Array<std::byte, 1, Host> workspace({align_workspace_bytes(Cpu{}, scores.shape())});
  align(Cpu{}, scores, /*frame_lengths=*/{}, /*token_lengths=*/{},
        {durations.view(), frame_tokens.view(), status.view()}, workspace.view());

  const auto item = durations.view()[0];
  std::printf("%s: %d %d %d\n", describe(status.view()(0)), item(0), item(1), item(2));
} catch (const fasttts::Error& error) {
  std::puts(error.what());
  return 1;
}
