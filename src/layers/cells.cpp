// One step of an LSTM or a GRU. The loops see a matrix [B,columns] as [1,B,columns].
#include "fasttts/layers/cells.hpp"

#include "core/cells.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using detail::Gates;
using loops::Space;

struct CellFunctor : loops::Elementwise {
  [[maybe_unused]] static constexpr bool has_vector_kernel = false;

  bool drops;
};

struct Lstm : CellFunctor {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real i, Real f, Real g, Real o, Real hidden, Real cell,
                               Real mask) const {
    return detail::Cell{false, drops}.forward(Gates<Real>{i, f, g, o}, hidden, cell, mask);
  }

  template <class Real>
  FASTTTS_FORMULA auto backward(Real i, Real f, Real g, Real o, Real cell, Real mask,
                                Real grad_hidden, Real grad_cell) const {
    return detail::Cell{false, drops}.backward(Gates<Real>{i, f, g, o}, Real(0.0F), cell, mask,
                                               grad_hidden, grad_cell);
  }
};

struct Gru : CellFunctor {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real r, Real z, Real n, Real hidden_r, Real hidden_z, Real hidden_n,
                               Real hidden, Real mask) const {
    const Gates<Real> gates{r + hidden_r, z + hidden_z, n, hidden_n};
    return std::array{detail::Cell{true, drops}.forward(gates, hidden, Real(0.0F), mask)[0]};
  }

  template <class Real>
  FASTTTS_FORMULA auto backward(Real r, Real z, Real n, Real hidden_r, Real hidden_z, Real hidden_n,
                                Real hidden, Real mask, Real gradient) const {
    const Gates<Real> gates{r + hidden_r, z + hidden_z, n, hidden_n};
    const Real none(0.0F);
    const auto all = detail::Cell{true, drops}.backward(gates, hidden, none, mask, gradient, none);
    return std::array{all[0], all[1], all[2], all[0], all[1], all[3], all[4]};
  }
};

/// Checks a call's matrices against its gates, and cuts them into operands. Any may be absent.
class Layout {
 public:
  Layout(const char* operation, const char* name, const RealInput<2, Space>& gates, int count)
      : check_(operation), batch_(gates.extent(0)), units_(gates.extent(1) / count) {
    check_.input(name, gates);
    check_.that(gates.extent(1) % count == 0, name, " has ", gates.extent(1),
                " columns, but must have a multiple of ", count);
  }

  Shape<3> shape() const { return {1, batch_, units_}; }

  template <int count = 1>
  auto input(const char* name, const RealInput<2, Space>& matrix) const {
    if (matrix.data() != nullptr) check_.input(name, matrix, {batch_, count * units_});
    return parts<count, RealInput<3, Space>>(matrix);
  }

  template <int count = 1>
  auto output(const char* name, const RealOutput<2, Space>& matrix) const {
    check_.optional_output(name, matrix, {batch_, count * units_});
    return parts<count, RealOutput<3, Space>>(matrix);
  }

 private:
  /// `count` parts [1,B,H] in an array, or one alone.
  template <int count, class Part, class AnyMatrix>
  auto parts(const AnyMatrix& matrix) const {
    std::array<Part, count> found;
    for (int k = 0; k < count && matrix.data() != nullptr; ++k) {
      found[k] = matrix.visit([&](auto typed) -> Part {
        using Element = std::remove_pointer_t<decltype(typed.data())>;
        return View<Element, 3, Space>(typed.address(0, k * units_), shape(),
                                       {0, typed.stride(0), typed.stride(1)});
      });
    }
    if constexpr (count == 1) {
      return found[0];
    } else {
      return found;
    }
  }

  detail::Check check_;
  std::int64_t batch_;
  std::int64_t units_;
};

bool drops(const RealInput<2, Space>& mask, const CellOptions& options) {
  return mask.data() != nullptr && options.mask == CellMask::dropout;
}

}  // namespace

template <>
void lstm_cell(loops::Where where, const LstmInputs<Space>& inputs, const LstmOutputs<Space>& out,
               const CellOptions& options) {
  constexpr const char* name = "lstm_cell";
  const Layout layout(name, "gates", inputs.gates, 4);
  const auto [i, f, g, o] = layout.input<4>("gates", inputs.gates);
  const loops::Operands<7, 2, Space> operands{
      layout.shape(),
      {i, f, g, o, layout.input("hidden", inputs.hidden), layout.input("cell", inputs.cell),
       layout.input("mask", inputs.mask)},
      {layout.output("the new hidden", out.hidden), layout.output("the new cell", out.cell)}};
  loops::forward({name, where}, Lstm{{{}, drops(inputs.mask, options)}}, operands);
}

template <>
void lstm_cell_backward(loops::Where where, const LstmInputs<Space>& inputs,
                        const LstmUpstream<Space>& upstream, const LstmGradients<Space>& gradients,
                        const CellOptions& options) {
  constexpr const char* name = "lstm_cell_backward";
  const Layout layout(name, "gates", inputs.gates, 4);
  const auto [i, f, g, o] = layout.input<4>("gates", inputs.gates);
  const auto [grad_i, grad_f, grad_g, grad_o] =
      layout.output<4>("the gradient of gates", gradients.gates);
  const loops::Operands<8, 6, Space> operands{
      layout.shape(),
      {i, f, g, o, layout.input("cell", inputs.cell), layout.input("mask", inputs.mask),
       layout.input("of_hidden", upstream.of_hidden), layout.input("of_cell", upstream.of_cell)},
      {grad_i, grad_f, grad_g, grad_o, layout.output("the gradient of hidden", gradients.hidden),
       layout.output("the gradient of cell", gradients.cell)}};
  loops::backward({name, where}, Lstm{{{}, drops(inputs.mask, options)}}, operands);
}

template <>
void gru_cell(loops::Where where, const GruInputs<Space>& inputs, const RealOutput<2, Space>& out,
              const CellOptions& options) {
  constexpr const char* name = "gru_cell";
  const Layout layout(name, "input_gates", inputs.input_gates, 3);
  const auto [r, z, n] = layout.input<3>("input_gates", inputs.input_gates);
  const auto [hidden_r, hidden_z, hidden_n] = layout.input<3>("hidden_gates", inputs.hidden_gates);
  const loops::Operands<8, 1, Space> operands{
      layout.shape(),
      {r, z, n, hidden_r, hidden_z, hidden_n, layout.input("hidden", inputs.hidden),
       layout.input("mask", inputs.mask)},
      {layout.output("out", out)}};
  loops::forward({name, where}, Gru{{{}, drops(inputs.mask, options)}}, operands);
}

template <>
void gru_cell_backward(loops::Where where, const GruInputs<Space>& inputs,
                       const RealInput<2, Space>& gradient, const GruGradients<Space>& gradients,
                       const CellOptions& options) {
  constexpr const char* name = "gru_cell_backward";
  const Layout layout(name, "input_gates", inputs.input_gates, 3);
  const auto [r, z, n] = layout.input<3>("input_gates", inputs.input_gates);
  const auto [hidden_r, hidden_z, hidden_n] = layout.input<3>("hidden_gates", inputs.hidden_gates);
  const auto of_input = layout.output<3>("the gradient of input_gates", gradients.input_gates);
  const auto of_hidden = layout.output<3>("the gradient of hidden_gates", gradients.hidden_gates);
  const loops::Operands<9, 7, Space> operands{
      layout.shape(),
      {r, z, n, hidden_r, hidden_z, hidden_n, layout.input("hidden", inputs.hidden),
       layout.input("mask", inputs.mask), layout.input("gradient", gradient)},
      {of_input[0], of_input[1], of_input[2], of_hidden[0], of_hidden[1], of_hidden[2],
       layout.output("the gradient of hidden", gradients.hidden)}};
  loops::backward({name, where}, Gru{{{}, drops(inputs.mask, options)}}, operands);
}

}  // namespace fasttts
