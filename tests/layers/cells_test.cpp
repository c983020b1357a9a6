#include "fasttts/layers/cells.hpp"

#include "layers/optional.hpp"
#include "reference/cells.hpp"

namespace test {
namespace {

using reference::Mask;

/// A unit's inputs: its gates, those of a GRU's hidden state, the old states, and the mask.
using Unit = std::array<double, 9>;
constexpr int old_hidden = 6;
constexpr int old_cell = 7;

/// Its matrices [B,columns] are held as [1,B,columns].
struct CellCase {
  bool is_gru;
  Mask kind;
  Shape<3> shape;
  Optional gates = {}, hidden_gates = {}, hidden = {}, cell = {}, mask = {};
  Optional new_hidden = {}, new_cell = {}, of_hidden = {}, of_cell = {};
  Optional grad_gates = {}, grad_hidden_gates = {}, grad_hidden = {}, grad_cell = {};

  CellCase(bool gru, Mask masking, int batch, int units, Random& random)
      : is_gru(gru), kind(masking), shape{1, batch, units} {
    draw(wide(), random, {&gates, &grad_gates});
    draw(shape, random, {&hidden, &new_hidden, &of_hidden, &grad_hidden});
    if (is_gru) draw(wide(), random, {&hidden_gates, &grad_hidden_gates});
    if (!is_gru) draw(shape, random, {&cell, &new_cell, &of_cell, &grad_cell});
    if (kind == Mask::none) return;
    const float high = kind == Mask::dropout ? 1.25F : 1;
    mask.emplace(shape, random).fill([&](int, int, int) {
      return random.integer(0, 2) ? high : 0;
    });
  }

  Shape<3> wide() const { return {1, shape[1], (is_gru ? 3 : 4) * shape[2]}; }

  void run(const Watcher& watch = unwatched) {
    Call call;
    const auto in = [&](Optional& tensor) { return input(call, tensor)[0]; };
    const auto out = [&](Optional& tensor) { return output(call, tensor)[0]; };
    const fasttts::CellOptions options{kind == Mask::zoneout ? fasttts::CellMask::zoneout
                                                             : fasttts::CellMask::dropout};
    const fasttts::LstmInputs<Space> lstm{in(gates), in(hidden), in(cell), in(mask)};
    const fasttts::GruInputs<Space> gru{lstm.gates, in(hidden_gates), lstm.hidden, lstm.mask};
    const fasttts::LstmOutputs<Space> states{out(new_hidden), out(new_cell)};
    const fasttts::LstmUpstream<Space> upstream{in(of_hidden), in(of_cell)};
    const fasttts::LstmGradients<Space> of_lstm{out(grad_gates), out(grad_hidden), out(grad_cell)};
    const fasttts::GruGradients<Space> of_gru{of_lstm.gates, out(grad_hidden_gates),
                                              of_lstm.hidden};
    call.run(watch, 0, [&](auto /*workspace*/) {
      if (is_gru) {
        gru_cell(where(), gru, states.hidden, options);
        gru_cell_backward(where(), gru, upstream.of_hidden, of_gru, options);
      } else {
        lstm_cell(where(), lstm, states, options);
        lstm_cell_backward(where(), lstm, upstream, of_lstm, options);
      }
    });
  }

  Unit unit(int b, int u) const {
    Unit x{};
    for (int gate = 0; gate < (is_gru ? 3 : 4); ++gate) {
      const int column = gate * static_cast<int>(shape[2]) + u;
      x[gate] = value(gates, 0, b, column);
      if (is_gru) x[3 + gate] = value(hidden_gates, 0, b, column);
    }
    x[old_hidden] = value(hidden, 0, b, u);
    x[old_cell] = value(cell, 0, b, u);
    x[8] = value(mask, 0, b, u);
    return x;
  }

  std::array<double, 2> states(const Unit& x) const {
    const auto [fresh, kept] =
        is_gru
            ? std::array{reference::gru(x[0] + x[3], x[1] + x[4], x[2], x[5], x[old_hidden]), 0.0}
            : reference::lstm(x[0], x[1], x[2], x[3], x[old_cell]);
    return {reference::masked(kind, x[8], x[old_hidden], fresh), kept};
  }

  /// By central differences. The tensor's first columns belong to the input `first`.
  void check_gradient(const Optional& gradient, int first) const {
    if (!gradient) return;
    const auto units = static_cast<int>(shape[2]);
    const auto derivative = [&](int, int b, int column) {
      const auto loss = [&](double change) {
        Unit x = unit(b, column % units);
        x[first + column / units] += change;
        return states(x)[0] * value(of_hidden, 0, b, column % units) +
               states(x)[1] * value(of_cell, 0, b, column % units);
      };
      return (loss(1e-5) - loss(-1e-5)) / 2e-5;
    };
    gradient->check(gradient->shape(), derivative, 3e-6);
  }

  void check() const {
    if (new_hidden)
      new_hidden->check(shape, [&](int, int b, int u) { return states(unit(b, u))[0]; });
    if (new_cell) new_cell->check(shape, [&](int, int b, int u) { return states(unit(b, u))[1]; });
    check_gradient(grad_gates, 0);
    check_gradient(grad_hidden_gates, 3);
    check_gradient(grad_hidden, old_hidden);
    check_gradient(grad_cell, old_cell);
  }
};

TEST_CASE("cells: values and gradients, with each mask and each optional tensor") {
  Random random(0);
  for (int trial = 0; trial < cases(30); ++trial) {
    CAPTURE(trial);
    CellCase cell(trial % 2 == 1, static_cast<Mask>(trial % 3),
                  trial == 13 ? 0 : random.integer(1, 9), random.integer(1, 70), random);
    for (Optional* old_state : {&cell.hidden, &cell.cell}) {
      if (trial % 5 == 1) old_state->reset();
    }
    for (Optional* other : {&cell.of_cell, &cell.grad_hidden, &cell.new_cell}) {
      if (trial % 5 == 2) other->reset();
    }
    cell.run();
    cell.check();
  }
}

TEST_CASE("cells: a wrong shape is named") {
  using doctest::Contains;
  Random random(0);
  const CellCase lstm(false, Mask::dropout, 2, 5, random);
  CHECK(error_with(lstm, &CellCase::gates, {1, 2, 21}) == Contains("multiple of 4"));
  CHECK(error_with(lstm, &CellCase::cell, {1, 2, 4}) == Contains("cell has shape [2, 4]"));
  CHECK(error_with(lstm, &CellCase::mask, {1, 1, 5}) == Contains("mask has shape"));
  CHECK(error_with(lstm, &CellCase::grad_gates, {1, 2, 5}) == Contains("the gradient of gates"));
  const CellCase gru(true, Mask::none, 2, 5, random);
  CHECK(error_with(gru, &CellCase::hidden_gates, {1, 2, 20}) == Contains("hidden_gates has shape"));
  CHECK(error_with(gru, &CellCase::new_hidden, {1, 2, 1}) == Contains("out has shape"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("cells: one launch each way" * doctest::test_suite("counts")) {
  Random random(0);
  for (const bool is_gru : {false, true}) {
    CellCase(is_gru, Mask::zoneout, 8, 256, random).run([](const auto& call) {
      CHECK(launches_of(call).size() == 2);
    });
  }
}
#endif

}  // namespace
}  // namespace test
