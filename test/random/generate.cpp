#include "generate.hpp"

#include "motifs/motifs.hpp"

namespace convlite::test {
namespace {

const Motif& any_motif(Dice& dice, bool quantised) {
  static const auto tables = [] {
    std::array<Motifs, 2> weighted;
    for (const auto family :
         {arithmetic_motifs, block_motifs, byte_motifs, convolution_motifs, row_motifs, view_motifs}) {
      for (const Motif& motif : family()) {
        if (family != byte_motifs) weighted[0].insert(weighted[0].end(), motif.weight, motif);
        weighted[1].insert(weighted[1].end(), motif.weight, motif);
      }
    }
    return weighted;
  }();
  const Motifs& table = tables[quantised ? 1 : 0];
  return table[dice.below(std::ssize(table))];
}

Expr as_picture(Expr x) {
  while (x.rank() < 4) x = x.unsqueeze(x.rank() == 3 ? 2 : 0);
  return x.merge(3, x.rank());
}

Expr any_earlier(Sketch& sketch) {
  return sketch.earlier([&](Expr x) { return x.count() <= sketch.most_elements(); });
}

/// Mostly the latest result.
Expr any_operand(Sketch& sketch, Expr latest) {
  const Expr earlier = any_earlier(sketch);
  if (sketch.dice.one_in(5) && earlier) return earlier;
  if (latest) return latest;
  const Shape shape = sketch.picture_shape();
  const int rank = sketch.dice.one_in(5) ? sketch.dice.below(4) : 4;
  return sketch.rounded(sketch.variable(rank == 3 ? Shape{shape[0], shape[2], shape[1]} : shape.sub(0, rank)));
}

/// Each attempt has dice of its own, so that other sizes in one leave the next as it is.
void add_motifs(Sketch& sketch, Dice& dice) {
  Expr latest;
  for (int left = dice.pick({1, 2, 2, 3, 3, 4, 5, 7}); left > 0;) {
    const Motif& motif = any_motif(dice, sketch.is_quantised);
    sketch.dice = Dice(dice.seed());
    sketch.is_strict = dice.one_in(2);
    try {
      Expr x = motif.takes == Motif::Takes::Nothing ? Expr{} : any_operand(sketch, latest);
      const Expr y = motif.add(sketch, motif.takes == Motif::Takes::Picture ? as_picture(x) : x);
      if (y) {
        require(y.count() <= sketch.most_elements(), "the result is too large");
        sketch.keep(latest = y);
      }
      --left;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::InvalidArgument && error.code() != ErrorCode::Unsupported) throw;
    }
  }
}

/// What a motif left and no later one uses, and then awkward ones: insides of motifs, inputs, constants and repeats.
Values any_outputs(Sketch& sketch) {
  Values outputs;
  for (const Expr& kept : sketch.kept) {
    Graph later = sketch.graph;
    Values others;
    for (const Expr& other : sketch.kept) {
      if (other.value() != kept.value()) others.push_back(other.value());
    }
    later.set_outputs(others);
    if (later.use_count(kept.value()) == 0) outputs.push_back(kept.value());
  }
  Dice& dice = sketch.dice;
  while (dice.one_in(3)) {
    const Expr inner = any_earlier(sketch);
    const Value repeat = outputs[dice.below(std::ssize(outputs))];
    const Value constant = sketch.constant({dice.between(0, 3), 5});
    const Value any = inner ? inner.value() : repeat;
    outputs.insert(outputs.begin() + dice.between(0, std::ssize(outputs)),
                   dice.pick({any, any, any, any, repeat, constant}));
  }
  return outputs;
}

Setting any_setting(Dice& dice, const std::vector<Target>& targets, bool quantised) {
  // The best target gets a third of the graphs, and a share of the rest.
  const uint64_t choice = dice.seed();
  Setting setting{targets[dice.one_in(3) ? 0 : choice % targets.size()]};
  const bool is_cpu = setting.target.device == "cpu";
  const DType precision =
      dice.pick({DType::F32, DType::F16, DType::F16, is_cpu ? DType::BF16 : DType::F16, DType::BF16});
  if (dice.one_in(quantised ? 8 : is_cpu ? 4 : 2)) setting.precision = precision;
  if (dice.one_in(2)) setting.tuning_seed = dice.between(1, 9999);
  if (!is_cpu) return setting;
  setting.threads = dice.pick({1, 2, 3, 4});
  if (dice.one_in(2)) setting.level2_bytes = int64_t{1} << dice.between(13, 17);
  return setting;
}

}  // namespace

Trial generate(uint64_t seed, const std::vector<Target>& targets, int64_t largest) {
  Dice dice(seed);
  const bool quantised = dice.one_in(4);
  const DType dtype = quantised || !dice.one_in(4) ? DType::F32 : dice.pick({DType::F16, DType::F16, DType::BF16});
  Trial trial;
  Sketch sketch(trial, dtype, quantised, largest, dice.seed());
  Dice structure(dice.seed());
  add_motifs(sketch, structure);
  sketch.dice = Dice(dice.seed());
  trial.graph.set_outputs(any_outputs(sketch));
  for (const Value output : trial.graph.outputs()) {
    const TensorType& type = trial.graph.type(output);
    trial.outputs.push_back(unwritten(type, Placement::any(type.shape.rank(), sketch.dice)));
  }
  trial.setting = any_setting(dice, targets, quantised);
  return trial;
}

}  // namespace convlite::test
