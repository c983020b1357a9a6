// The pass over whole clips: the dynamic range, MFCCs, and their gradients. A block takes one
// clip's mel levels, or its linear ones.
#include "core/block_reduce.cuh"
#include "simt/launch.cuh"
#include "spectrogram/tile.cuh"

namespace fasttts::detail {

template <bool backward>
struct PassOverClips {
  static constexpr int max_threads = 1024;
  static constexpr int min_blocks = 1;

  ClipPass<Device> pass;

  struct Group {
    int item;
    bool is_mel;
    int first_row;
    int rows;
    int frames;
    float peak;
    float floor;
  };

  FASTTTS_DEVICE void operator()() const {
    const MelTables& tables = pass.source.tables;
    const int item = simt::block_index() / pass.groups();
    const int index = simt::block_index() % pass.groups();
    Group group{item,
                index == 0,
                pass.first_row(index),
                pass.rows(index),
                clip_of(pass.source, item).frames,
                minus_infinity,
                minus_infinity};
    if (tables.has_range()) {
      for_each_cell(group.rows, group.frames, [&](int row, int frame) {
        group.peak = fmaxf(group.peak, level(group, row, frame));
      });
      group.peak = block_reduce(group.peak, [](float a, float b) { return fmaxf(a, b); });
      group.floor = group.peak - tables.compression.range;
    }
    if constexpr (backward) {
      compute_gradient(group);
    } else {
      finish(group);
    }
  }

  FASTTTS_DEVICE void finish(const Group& group) const {
    const MelTables& tables = pass.source.tables;
    const auto write = [&](const DeviceView<float, 3>& view, auto value) {
      if (view.data() == nullptr) return;
      for_each_cell(static_cast<int>(view.extent(1)), pass.source.frames(),
                    [&](int row, int frame) {
                      simt::store(view.address(group.item, row, frame),
                                  frame < group.frames ? value(row, frame) : 0);
                    });
    };
    const auto raised = [&](int row, int frame) {
      return simt::max(level(group, row, frame), group.floor);
    };
    write(group.is_mel ? pass.out.mel : pass.out.linear,
          [&](int row, int frame) { return tables.compression.finish(raised(row, frame)); });
    if (!group.is_mel) return;
    write(pass.out.mfcc, [&](int k, int frame) {
      float sum = 0;
      for (int row = 0; row < group.rows; ++row)
        sum = fmaf(raised(row, frame), simt::load(tables.dct + k * group.rows + row), sum);
      return sum;
    });
  }

  /// A level that was clamped to the floor equals the clip's maximum minus the range, so its
  /// gradient is divided among the cells that hold the maximum.
  FASTTTS_DEVICE void compute_gradient(const Group& group) const {
    const MelTables& tables = pass.source.tables;
    const auto& grad_output = group.is_mel ? pass.gradients.mel : pass.gradients.linear;
    const int cepstra = group.is_mel && pass.gradients.mfcc.data() != nullptr ? tables.n_mfcc : 0;
    const auto cell = [&](int row, int frame) {
      return pass.grad_levels.address(group.item, group.first_row + row, frame);
    };
    float raised = 0;
    float peaks = 0;
    for_each_cell(group.rows, group.frames, [&](int row, int frame) {
      const float own = level(group, row, frame);
      float gradient = 0;
      if (grad_output.data() != nullptr) {
        gradient = simt::load(grad_output.address(group.item, row, frame)) *
                   tables.compression.finish_derivative(simt::max(own, group.floor));
      }
      for (int k = 0; k < cepstra; ++k) {
        const float grad_cepstrum = simt::load(pass.gradients.mfcc.address(group.item, k, frame));
        gradient = fmaf(grad_cepstrum, simt::load(tables.dct + k * group.rows + row), gradient);
      }
      if (own < group.floor) raised += gradient;
      if (own == group.peak) peaks += 1;
      simt::store(cell(row, frame), own < group.floor ? 0 : gradient);
    });
    raised = block_sum(raised);
    peaks = block_sum(peaks);
    if (raised == 0) return;
    for_each_cell(group.rows, group.frames, [&](int row, int frame) {
      if (level(group, row, frame) == group.peak)
        simt::store(cell(row, frame), simt::load(cell(row, frame)) + raised / peaks);
    });
  }

  FASTTTS_DEVICE float level(const Group& group, int row, int frame) const {
    return simt::load(pass.levels.address(group.item, group.first_row + row, frame));
  }

  template <class Use>
  static FASTTTS_DEVICE void for_each_cell(int rows, int frames, Use use) {
    for (int row = simt::thread_index() / simt::warp_size; row < rows;
         row += max_threads / simt::warp_size) {
      for (int frame = simt::lane_index(); frame < frames; frame += simt::warp_size)
        use(row, frame);
    }
  }

  void launch(const char* operation, Cuda where) const {
    const NvtxRange range("fasttts::mel_clips");
    simt::launch(operation, where,
                 {pass.source.batch() * pass.groups(), max_threads, block_reduce_bytes}, *this);
  }
};

void finish_clips(Cuda where, const ClipPass<Device>& pass) {
  PassOverClips<false>{pass}.launch("mel_spectrogram", where);
}
void clips_backward(Cuda where, const ClipPass<Device>& pass) {
  PassOverClips<true>{pass}.launch("mel_spectrogram_backward", where);
}

}  // namespace fasttts::detail
