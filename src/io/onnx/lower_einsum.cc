// Einsum, as transposes, sums and one matmul for each pair of operands. So it is as fast as matmul,
// and the passes find attention that is spelled with it.
#include <algorithm>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// A character for each axis. The axes of an ellipsis get the last of these, which sort before the
// letters.
using Labels = std::string;
constexpr std::string_view kEllipsisLabels = "()*+,-./0123456789";
static_assert(kEllipsisLabels.size() >= TShape::kMaxRank);

bool Has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Each label once, in the order of `labels`.
Labels Select(const Labels& labels, const Labels& others, bool among) {
  Labels chosen;
  for (const char label : labels) {
    if (Has(others, label) == among && !Has(chosen, label)) chosen += label;
  }
  return chosen;
}
Labels Among(const Labels& labels, const Labels& others) { return Select(labels, others, true); }
Labels Without(const Labels& labels, const Labels& others) { return Select(labels, others, false); }

struct Term {
  Size SizeOf(char label) const {
    return Has(labels, label) ? value->shape[labels.find(label)] : 1;
  }
  SizeList SizesOf(const Labels& wanted) const {
    SizeList sizes;
    for (const char label : wanted) sizes.push_back(SizeOf(label));
    return sizes;
  }

  Value* value;
  Labels labels;
};

// `text` with `count` labels in place of its ellipsis, if it has one.
Labels Spelt(std::string text, int count) {
  const size_t ellipsis = text.find("...");
  if (ellipsis != std::string::npos) text.erase(ellipsis, 3);
  for (const char letter : text) {
    Require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
            "its equation has '", letter, "' where a letter must be");
  }
  if (ellipsis != std::string::npos && count > 0)
    text.insert(ellipsis, kEllipsisLabels.substr(kEllipsisLabels.size() - count));
  return text;
}

std::vector<Term> TermsOf(const Lowering& l, const std::string& left_side) {
  const auto count = static_cast<size_t>(std::count(left_side.begin(), left_side.end(), ',')) + 1;
  Require(count == l.inputs.size(), "its equation has ", count, " terms for ", l.inputs.size(),
          " inputs");
  std::vector<Term> terms;
  for (size_t begin = 0; terms.size() < count;) {
    const std::string text = left_side.substr(begin, left_side.find(',', begin) - begin);
    Value* value = l.Input(terms.size());
    const Labels labels = Spelt(text, value->rank() - static_cast<int>(Spelt(text, 0).size()));
    Require(static_cast<int>(labels.size()) == value->rank(), "the term '", text,
            "' of its equation does not suit the input ", value->shape);
    terms.push_back({value, labels});
    begin += text.size() + 1;
  }
  return terms;
}

// `all` has the labels of every term. Without a right side, those that occur once are kept.
Labels OutputOf(const std::optional<std::string>& right_side, Labels all) {
  std::sort(all.begin(), all.end());
  Labels output = Among(all, Labels(kEllipsisLabels));
  if (right_side) {
    output = Spelt(*right_side, static_cast<int>(output.size()));
    Require(Among(output, all) == output, "its output '", *right_side,
            "' must have distinct letters, which the inputs have too");
    return output;
  }
  for (const char label : Without(all, output)) {
    if (all.find(label) == all.rfind(label)) output += label;
  }
  return output;
}

// With the axes in `order`, and an axis of size 1 for each label that the term lacks.
Value* Arranged(const Lowering& l, const Term& term, const Labels& order) {
  TShape axes;
  for (const char label : Among(order, term.labels))
    axes.push_back(static_cast<dim_t>(term.labels.find(label)));
  return l.program.Reshape(l.program.Transpose(term.value, axes), term.SizesOf(order));
}

// Two axes with one label are joined, and the diagonal is a slice of that.
Term WithoutRepeats(const Lowering& l, Term term) {
  for (const char label : Labels(term.labels)) {
    const size_t first = term.labels.find(label), second = term.labels.rfind(label);
    if (first == second) continue;
    const Size size = term.value->shape[first];
    Require(size == term.value->shape[second], "the axes '", label, "' of ", term.value->shape,
            " differ in size");
    TShape axes{static_cast<dim_t>(first), static_cast<dim_t>(second)};
    SizeList shape{size * size};
    Labels labels(1, label);
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      if (axis == first || axis == second) continue;
      axes.push_back(static_cast<dim_t>(axis));
      shape.push_back(term.value->shape[axis]);
      labels += term.labels[axis];
    }
    Value* joined = l.program.Reshape(l.program.Transpose(term.value, axes), shape);
    term = {l.Add("slice", {joined}, SliceParam(),
                  {{"begin", {0}}, {"end", {shape[0]}}, {"step", {size + 1}}}),
            labels};
  }
  return term;
}

Term SummedTo(const Lowering& l, const Term& term, const Labels& kept) {
  TShape axes;
  for (const char label : Without(term.labels, kept))
    axes.push_back(static_cast<dim_t>(term.labels.find(label)));
  if (axes.ndim() == 0) return term;
  ReduceParam param = ReductionFor("sum");
  param.axis = axes;
  param.allow_scalar = true;
  return {l.Add("sum", {term.value}, param), Among(term.labels, kept)};
}

// The axes of `batch`, and then those of `rows` and of `columns`, each joined into one.
Value* AsMatrices(const Lowering& l, const Term& term, const Labels& batch, const Labels& rows,
                  const Labels& columns) {
  SizeList shape = term.SizesOf(batch);
  for (const Labels* joined : {&rows, &columns})
    shape.push_back(term.SizesOf(*joined).Product(0, static_cast<int>(joined->size())));
  return l.program.Reshape(Arranged(l, term, batch + rows + columns), shape);
}

// Sums over all labels but those in `kept`, whose order the result follows where that is free.
Term Product(const Lowering& l, Term a, Term b, const Labels& kept) {
  // An axis of size 1 broadcasts, so the other operand's is summed alone.
  Labels inner;
  for (const char label : Without(Among(a.labels, b.labels), kept)) {
    const Size ours = a.SizeOf(label), theirs = b.SizeOf(label);
    if (ours == theirs) {
      inner += label;
    } else {
      Require(ours == 1 || theirs == 1, "the axes '", label, "' of ", a.value->shape, " and ",
              b.value->shape, " differ in size");
    }
  }
  a = SummedTo(l, a, kept + inner);
  b = SummedTo(l, b, kept + inner);
  const Labels all = Among(kept, a.labels + b.labels);
  if (inner.empty())
    return {l.Add("broadcast_mul", {Arranged(l, a, all), Arranged(l, b, all)}), all};
  if (!all.empty() && !Has(b.labels, all.back()) && !Without(b.labels, a.labels).empty())
    std::swap(a, b);

  const Labels batch = Among(Among(all, a.labels), b.labels);
  const Labels rows = Without(a.labels, b.labels), columns = Without(b.labels, a.labels);
  Value* product = l.Add(
      "matmul", {AsMatrices(l, a, batch, rows, inner), AsMatrices(l, b, batch, inner, columns)});
  SizeList shape(product->shape.begin(), product->shape.end() - 2);
  for (const char label : rows) shape.push_back(a.SizeOf(label));
  for (const char label : columns) shape.push_back(b.SizeOf(label));
  return {l.program.Reshape(product, shape), batch + rows + columns};
}

// Multiplies the pair whose product has the fewest axes, which is a guess that needs no sizes.
void JoinBestPair(const Lowering& l, const Labels& output, std::vector<Term>& terms) {
  std::optional<Labels> best;
  size_t first = 0, second = 0;
  for (size_t j = 1; j < terms.size(); ++j) {
    for (size_t i = 0; i < j; ++i) {
      Labels needed = output;
      for (size_t other = 0; other < terms.size(); ++other) {
        if (other != i && other != j) needed += terms[other].labels;
      }
      const Labels kept = Among(needed, terms[i].labels + terms[j].labels);
      if (best && best->size() <= kept.size()) continue;
      best = kept;
      first = i;
      second = j;
    }
  }
  terms[first] = Product(l, terms[first], terms[second], *best);
  terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(second));
}

Values Einsum(const Lowering& l) {
  Require(l.Has("equation"), "its attribute equation is missing");
  std::string equation = l.Text("equation", "");
  equation.erase(std::remove(equation.begin(), equation.end(), ' '), equation.end());
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = TermsOf(l, equation.substr(0, arrow));
  Labels all;
  for (const Term& term : terms) all += term.labels;
  const Labels output = OutputOf(
      arrow != std::string::npos ? std::optional(equation.substr(arrow + 2)) : std::nullopt, all);

  // Anything but one sum or one product would round 16 bits more than once.
  const bool has_steps =
      terms.size() > 2 || (terms.size() == 2 &&
                           !Without(all, output + Among(terms[0].labels, terms[1].labels)).empty());
  for (Term& term : terms)
    term = WithoutRepeats(l, {has_steps ? l.Widened(term.value) : term.value, term.labels});
  while (terms.size() > 1) JoinBestPair(l, output, terms);
  return {l.program.Cast(Arranged(l, SummedTo(l, terms[0], output), output), l.Input(0)->dtype)};
}

}  // namespace

LoweringRules EinsumRules() {
  // The search for the best pairs takes the fourth power of this.
  constexpr size_t kMostOperands = 32;
  return {{"Einsum", kMostOperands, "equation", Einsum}};
}

}  // namespace dnnl_ops::io::onnx
