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

    /// The group's rows of the levels, or of their gradient.
    template <class T>
    constexpr DeviceView<T, 2> rows_of(const DeviceView<T, 3>& view) const {
      return view[item].sliced(0, first_row, first_row + rows);
    }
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
      const auto find_peak = [&](int /*row*/, int /*frame*/, const float* level) {
        group.peak = fmaxf(group.peak, simt::load(level));
      };
      for_each_cell(group.rows, group.frames, find_peak, group.rows_of(pass.levels));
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
    const auto levels = group.rows_of(pass.levels);
    const auto raised = [&](const float* level) {
      return simt::max(simt::load(level), group.floor);
    };
    const auto& out = group.is_mel ? pass.out.mel : pass.out.linear;
    if (out.data() != nullptr) {
      const auto compress = [&](int /*row*/, int /*frame*/, const float* level, float* cell) {
        simt::store(cell, tables.compression.finish(raised(level)));
      };
      for_each_cell(group.rows, group.frames, compress, levels, out[group.item]);
      pad(group, out);
    }
    if (!group.is_mel || pass.out.mfcc.data() == nullptr) return;
    const auto find_cepstrum = [&](int k, int frame, float* cell) {
      float sum = 0;
      const float* level = levels.address(0, frame);
      for (int row = 0; row < group.rows; ++row, level += levels.stride(0))
        sum = fmaf(raised(level), simt::load(tables.dct + k * group.rows + row), sum);
      simt::store(cell, sum);
    };
    for_each_cell(tables.n_mfcc, group.frames, find_cepstrum, pass.out.mfcc[group.item]);
    pad(group, pass.out.mfcc);
  }

  static FASTTTS_DEVICE void pad(const Group& group, const DeviceView<float, 3>& view) {
    const auto padding = view[group.item].sliced(1, group.frames, view.extent(2));
    for_each_cell(
        static_cast<int>(padding.extent(0)), static_cast<int>(padding.extent(1)),
        [](int /*row*/, int /*frame*/, float* cell) { simt::store(cell, 0); }, padding);
  }

  /// A level that was clamped to the floor equals the clip's maximum minus the range, so its
  /// gradient is divided among the cells that hold the maximum.
  FASTTTS_DEVICE void compute_gradient(const Group& group) const {
    const MelTables& tables = pass.source.tables;
    const auto levels = group.rows_of(pass.levels);
    const auto grad_levels = group.rows_of(pass.grad_levels);
    const auto& grad_output = group.is_mel ? pass.gradients.mel : pass.gradients.linear;
    const int cepstra = group.is_mel && pass.gradients.mfcc.data() != nullptr ? tables.n_mfcc : 0;
    float raised = 0;
    float peaks = 0;
    const auto find_gradient = [&](int row, int frame, const float* level, float* cell) {
      const float own = simt::load(level);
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
      simt::store(cell, own < group.floor ? 0 : gradient);
    };
    for_each_cell(group.rows, group.frames, find_gradient, levels, grad_levels);
    raised = block_sum(raised);
    peaks = block_sum(peaks);
    if (raised == 0) return;
    const auto add_share = [&](int /*row*/, int /*frame*/, const float* level, float* cell) {
      if (simt::load(level) == group.peak) simt::store(cell, simt::load(cell) + raised / peaks);
    };
    for_each_cell(group.rows, group.frames, add_share, levels, grad_levels);
  }

  /// Calls `use(row, frame, addresses...)`, with the cell's address in each [rows,F] view. A warp
  /// takes a row.
  template <class Use, class... Views>
  static FASTTTS_DEVICE void for_each_cell(int rows, int frames, Use use, const Views&... views) {
    if (simt::lane_index() >= frames) return;
    const auto along = [&](int row, auto*... cells) {
      for (int frame = simt::lane_index(); frame < frames; frame += simt::warp_size) {
        use(row, frame, cells...);
        ((cells += views.stride(1) * simt::warp_size), ...);
      }
    };
    for (int row = simt::thread_index() / simt::warp_size; row < rows;
         row += max_threads / simt::warp_size) {
      along(row, views.address(row, simt::lane_index())...);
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
