// The tile that a functor sees on a CPU. tiles.hpp describes it. Included once for each SIMD
// target.
#if defined(FASTTTS_LAYERS_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LAYERS_TILE_INL
#undef FASTTTS_LAYERS_TILE_INL
#else
#define FASTTTS_LAYERS_TILE_INL
#endif

#include <hwy/highway.h>

#include "core/loops/row-inl.hpp"
#include "layers/tiles/tiling.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

/// One vector of frames. It lies wholly before the tensor's first frame, or starts within or after.
struct Strip {
  int item;
  int channel;
  int frame;
  int count;  ///< Its lanes that lie within the tensor
  float* column;
  std::int64_t pitch;

  Real load(const Operand& operand) const {
    if (operand.data == nullptr || count == 0) return 0;
    std::byte* from = operand.address(item, channel, frame);
    if (HWY_UNLIKELY(!holds_floats(operand))) return Real(load_any(operand, from, count));
    const auto* floats_from = reinterpret_cast<const float*>(from);
    return Real(count == lanes ? load_floats(floats_from) : load_first(floats_from, count));
  }

  void store(const Operand& operand, const Real& real) const {
    if (operand.data == nullptr) return;
    std::byte* to = operand.address(item, channel, frame);
    if (HWY_UNLIKELY(!holds_floats(operand))) return store_any(real.value, operand, to, count);
    if (count == lanes) return store_floats(real.value, reinterpret_cast<float*>(to));
    store_first(real.value, reinterpret_cast<float*>(to), count);
  }

  Real read(int line, int offset = 0) const {
    return Real(load_floats(column + line * pitch + offset));
  }

  void write(int line, const Real& real) const { store_floats(real.value, column + line * pitch); }

  void add(Real& sum, const Real& terms) const {
    sum = sum + (count == lanes ? terms
                                : Real(hn::IfThenElseZero(hn::FirstN(floats, count), terms.value)));
  }

 private:
  static bool holds_floats(const Operand& operand) {
    return operand.element == Element::float32 && operand.stride == sizeof(float);
  }

  HWY_NOINLINE static Vector load_any(Operand operand, std::byte* start, int count) {
    return operand.visit(start, [&](const auto* from) HWY_ATTR {
      return load_floats(from, operand.in_elements(operand.stride), count);
    });
  }

  HWY_NOINLINE static void store_any(Vector values, Operand operand, std::byte* start, int count) {
    operand.visit(start, [&](auto* to) HWY_ATTR {
      store_floats(values, to, operand.in_elements(operand.stride), count);
    });
  }
};

class Tile {
 public:
  using Real = HWY_NAMESPACE::Real;

  Tile(const tiles::Tiling& tiling, int index, float* scratch)
      : tiling_(tiling), place_(tiling, index), scratch_(scratch) {}

  int channels() const { return place_.channels; }
  void wait() const {}
  const Dropout& dropout(const Dropout& given) const { return given; }

  template <class Use>
  void for_each_row(const Use& use) const {
    for (int row = 0; row < channels(); ++row) use(row);
  }

  /// Adding in parts keeps the sums short, and each part's rows in the L1 cache.
  template <class Term, class Finish>
  void average(int into, int parts, const Term& term, const Finish& finish) const {
    const int share = ceil_div(channels(), tiles::average_parts);
    for (int part = 0; part < tiles::average_parts; ++part) {
      const int end = std::min((part + 1) * share, channels());
      for (int first = 0; first < place_.width; first += lanes) {
        const Strip strip = strip_at(0, first);
        Real sum = 0;
        for (int row = part * share; row < end; ++row) sum = sum + term(strip, row);
        strip.write(parts + part, sum);
      }
    }
    for (int first = 0; first < place_.width; first += lanes) {
      const Strip strip = strip_at(0, first);
      Real sum = 0;
      for (int part = 0; part < tiles::average_parts; ++part) sum = sum + strip.read(parts + part);
      strip.write(into, finish(sum / static_cast<float>(channels())));
    }
  }

  template <class Use, class... Dropouts>
  void for_each_strip(int row, const Operand& /*lead*/, const Use& use,
                      const Dropouts&... dropouts) const {
    const Segment segment{place_.item, place_.first_channel + row, 0, place_.start, place_.width};
    for (int first = 0; first < place_.width; first += Chunk::max_vectors * lanes) {
      const int vectors = std::min(ceil_div(place_.width - first, lanes), Chunk::max_vectors);
      [[maybe_unused]] const Chunk chunk{segment, false, first, vectors, lanes};
      const auto use_all = [&](const auto&... keep) HWY_ATTR {
        for (int i = 0; i < vectors; ++i) use(strip_at(row, first + i * lanes), keep[i]...);
      };
      use_all(KeepFactors(dropouts, chunk)...);
    }
  }

  template <class Use>
  void for_each_strip_and_halo(int row, const Operand& /*lead*/, const Use& use) const {
    for (int first = -tiling_.halo; first < place_.width + tiling_.halo; first += lanes)
      use(strip_at(row, first));
  }

  void load_line(int line, const Operand& operand, float otherwise) const {
    for_each_strip_and_halo(0, operand, [&](const Strip& strip) HWY_ATTR {
      strip.write(line, operand.data == nullptr ? Real(otherwise) : strip.load(operand));
    });
  }

  void load_values(int value, const Operand& operand, int count = 1, float otherwise = 0) const {
    for (int k = 0; k < count; ++k) {
      for (int row = 0; row < channels(); ++row) {
        const auto widened = [](const auto* from) { return static_cast<float>(*from); };
        *place_of(value + k, row) =
            operand.data == nullptr
                ? otherwise
                : operand.visit(operand.address(k, place_.first_channel + row, 0), widened);
      }
    }
  }

  void store_values(const Operand& partials) const {
    if (partials.data == nullptr) return;
    for (int k = 0; k < tiling_.values; ++k) {
      std::byte* to = partials.address(k, place_.first_channel, place_.term);
      std::copy_n(place_of(k, 0), channels(), reinterpret_cast<float*>(to));
    }
  }

  Real value(int index, int row) const { return *place_of(index, row); }

  void set_total(int index, int row, const Real& sum) const {
    *place_of(index, row) = hn::GetLane(hn::SumOfLanes(floats, sum.value));
  }

 private:
  Strip strip_at(int row, int first) const {
    const int frame = place_.start + first;
    return {place_.item,
            place_.first_channel + row,
            frame,
            frame < 0 ? 0 : std::clamp(tiling_.length - frame, 0, lanes),
            scratch_ + tiling_.halo + first,
            tiling_.pitch};
  }

  float* place_of(int index, int row) const {
    return scratch_ + tiling_.lines * tiling_.pitch + index * tiling_.tile_channels + row;
  }

  tiles::Tiling tiling_;
  tiles::Place place_;
  float* scratch_;
};

/// The functor is a copy, so that the compiler knows that no store changes it.
template <class Functor>
HWY_FLATTEN void run_tile(Target /*target*/, const Functor& functor, const tiles::Tiling& tiling,
                          int index, float* scratch) {
  const Functor own = functor;
  own(Tile(tiling, index, scratch));
}

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
