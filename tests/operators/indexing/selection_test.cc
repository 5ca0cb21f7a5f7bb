// Sorting, selection and suppression. The references sort with the standard library, and compare
// every pair of boxes.
#include <cmath>
#include <map>
#include <numeric>

#include "dnnl_ops/ops/selection.h"
#include "dnnl_ops/ops/suppression.h"
#include "harness/throws.h"
#include "operators/moved.h"

namespace dnnl_ops::test::moved {
namespace {

using Indices = std::vector<dim_t>;

Expected Typed(Tensor tensor, int dtype = kInt64) {
  tensor.dtype = dtype;
  return Exactly(std::move(tensor));
}

Expected Count(dim_t count) { return Typed(Tensor({1}, static_cast<double>(count))); }

bool Less(double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; }

Indices Sorted(const Values& values, bool ascending) {
  Indices order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](dim_t a, dim_t b) {
    return ascending ? Less(values[a], values[b]) : Less(values[b], values[a]);
  });
  return order;
}

// Data with many ties, among them 0 and -0.
Tensor FewValues(Random& random, const TShape& shape) {
  Tensor x(shape, 0.0);
  const dim_t most = random.Pick({1, 5});
  for (double& value : x.values)
    value = RoundTo(random.dtype(), random.Pick({1.0, -1.0}) * random.Int(0, most));
  if (IsFloating(random.dtype()) && random.OneIn(2)) random.Poison(&x);
  return x;
}

Case TopKCase(Random& random) {
  const TShape data = random.OneIn(4) ? TShape{random.Int(1, 3), random.Int(100, 9000)}
                                      : DrawShape(random, 1, 20'000);
  const bool flat = random.OneIn(6);
  const TShape shape = flat ? TShape{static_cast<dim_t>(data.Size())} : data;
  const int axis = random.OneIn(2) ? shape.ndim() - 1 : DrawAxis(random, shape.ndim());
  const dim_t length = shape[axis];
  const std::string op = random.Pick({"topk", "topk", "topk", "topk", "sort", "argsort"});
  const std::string result = op == "sort"      ? "value"
                             : op == "argsort" ? "indices"
                                               : random.Pick({"value", "indices", "mask", "both"});
  const bool ascending = random.OneIn(2);
  const int index_type = random.Pick({kInt64, kInt32, kFloat32});
  Attributes attributes = {{"axis", flat ? "None" : AxisText(random, axis, shape.ndim())},
                           {"is_ascend", Flag(ascending)}};
  if (op != "sort") attributes["dtype"] = TypeName(index_type);
  dim_t k = length;
  if (op == "topk") {
    k = length == 0 || random.OneIn(20) ? 0
                                        : random.Size(random.OneIn(2) ? length : length / 9 + 1);
    attributes.insert({{"k", Text(k)}, {"ret_typ", result}, {"allow_zero", Flag(k == 0)}});
  }
  Tensor x = random.OneIn(3) ? FewValues(random, data) : random.Normal(data);
  // Sorted data beats the best so far at every step, or never.
  if (random.OneIn(6)) std::sort(x.values.begin(), x.values.end(), Less);

  TShape selected = shape;
  selected[axis] = k;
  Tensor values(selected, 0.0);
  Tensor indices(selected, 0.0);
  Tensor mask(data, 0.0);
  Tensor dx(data, 0.0);
  Tensor dy = random.Normal(result == "mask" ? data : selected);
  const dim_t inner = PlainStrides(shape)[axis];
  for (dim_t row = 0; k > 0 && row < x.size() / length; ++row) {
    const dim_t first = row / inner * length * inner + row % inner;
    Values line(length);
    for (dim_t j = 0; j < length; ++j) line[j] = x[first + j * inner];
    const Indices order = Sorted(line, ascending);
    for (dim_t j = 0; j < k; ++j) {
      const dim_t to = (row / inner * k + j) * inner + row % inner;
      values[to] = line[order[j]];
      indices[to] = static_cast<double>(order[j]);
      mask[first + order[j] * inner] = 1;
      if (result == "value" || result == "both") dx[first + order[j] * inner] = dy[to];
    }
  }
  std::vector<Expected> outputs;
  if (result != "indices") outputs.push_back(Exactly(result == "mask" ? mask : values));
  if (result == "indices" || result == "both") outputs.push_back(Typed(indices, index_type));
  if (op == "argsort") return {{op, attributes, DNNLArgSortForward, {x}, outputs}};
  if (result == "indices") return {{op, attributes, DNNLTopKForward, {x}, outputs}};
  const Function backward = op == "sort" ? DNNLSortBackward : DNNLTopKBackward;
  // A finite difference may step over a tie.
  return {{op, attributes, op == "sort" ? DNNLSortForward : DNNLTopKForward, {x}, outputs},
          Call{"_backward_" + op, attributes, backward, {dy, x}, {Exactly(dx)}},
          false};
}

Case NonZeroCase(Random& random) {
  Tensor x = FewValues(random, DrawShape(random, 0, 10'000));
  const int rarity = random.Pick({1, 1, 30});
  for (double& value : x.values) value = random.OneIn(rarity) ? value : 0;
  Tensor indices({x.shape.ndim(), x.size()}, 0.0);
  const TShape strides = PlainStrides(x.shape);
  dim_t count = 0;
  for (dim_t i = 0; i < x.size(); ++i) {
    if (x[i] == 0) continue;
    for (int axis = 0; axis < x.shape.ndim(); ++axis) {
      const dim_t index = i / strides[axis] % x.shape[axis];
      indices[axis * x.size() + count] = static_cast<double>(index);
    }
    ++count;
  }
  return {{"nonzero", {}, DNNLNonZeroForward, {x}, {Typed(indices), Count(count)}}};
}

Case UniqueCase(Random& random) {
  const bool flat = random.OneIn(2);
  TShape shape = flat ? DrawShape(random, 0, 3000) : random.Shape(random.Pick({1, 2, 3}), 4);
  const int axis = flat ? 0 : DrawAxis(random, shape.ndim());
  if (!flat) shape[axis] = random.Size(200);
  if (!flat && random.OneIn(8)) shape[DrawAxis(random, shape.ndim())] = 0;
  const Tensor x = FewValues(random, shape);
  if (flat) shape = {x.size()};
  const dim_t length = shape[axis];
  const dim_t inner = PlainStrides(shape)[axis];
  std::vector<Values> slices(length);
  for (dim_t i = 0; i < x.size(); ++i) slices[i / inner % length].push_back(x[i]);
  const auto before = [](const Values& a, const Values& b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), Less);
  };
  std::map<Values, Indices, decltype(before)> found(before);
  for (dim_t j = 0; j < length; ++j) found[slices[j]].push_back(j);
  std::vector<Indices> groups;
  groups.reserve(found.size());
  for (const auto& entry : found) groups.push_back(entry.second);
  const bool sorted = random.OneIn(2);
  if (!sorted) std::sort(groups.begin(), groups.end());

  Tensor firsts({length}, 0.0);
  Tensor inverse = firsts;
  Tensor occurrences = firsts;
  const auto count = static_cast<dim_t>(groups.size());
  for (dim_t group = 0; group < count; ++group) {
    firsts[group] = static_cast<double>(groups[group][0]);
    occurrences[group] = static_cast<double>(groups[group].size());
    for (const dim_t j : groups[group]) inverse[j] = static_cast<double>(group);
  }
  Tensor y(shape, 0.0);
  for (dim_t i = 0; i < y.size(); ++i) {
    const dim_t j = i / inner % length;
    y[i] = x[i + (static_cast<dim_t>(firsts[j]) - j) * inner];
  }
  return {
      {"unique",
       {{"axis", flat ? "None" : AxisText(random, axis, shape.ndim())}, {"sorted", Flag(sorted)}},
       DNNLUniqueForward,
       {x},
       {Exactly(y), Typed(firsts), Typed(inverse), Typed(occurrences), Count(count)}}};
}

// Small whole coordinates in a few clusters, so that every type holds them, and no rounding decides
// a comparison with a threshold in eighths.
Values DrawBox(Random& random, bool centered) {
  const auto x = static_cast<double>(random.Int(0, 20) + 30 * random.Int(0, 3));
  const auto y = static_cast<double>(random.Int(0, 20));
  const auto width = static_cast<double>(random.Int(-2, 10));
  const auto height = static_cast<double>(random.Int(-2, 10));
  return centered ? Values{x, y, width, height} : Values{x, y, x + width, y + height};
}

Values Corners(const double* box, bool centered) {
  if (!centered) return {box, box + 4};
  return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
}

bool Overlap(const Values& a, const Values& b, double threshold) {
  const double shared = std::max(std::min(a[2], b[2]) - std::max(a[0], b[0]), 0.0) *
                        std::max(std::min(a[3], b[3]) - std::max(a[1], b[1]), 0.0);
  const double areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
  return shared > 0 && shared > threshold * (areas - shared);
}

Case NonMaxSuppressionCase(Random& random) {
  const TShape shape = {random.Int(1, 2), random.Int(1, 3), random.Pick({0, 1, 9, 70, 400, 400})};
  const dim_t boxes = shape[2];
  const bool centered = random.OneIn(3);
  Attributes attributes = {{"format", centered ? "center" : "corner"}};
  dim_t most = boxes;
  if (random.OneIn(2)) {
    const dim_t limit = random.Pick<dim_t>({0, 3, 40, 150, INT64_MAX});
    attributes["max_per_class"] = Text(limit);
    most = std::min(most, limit);
  }
  Values numbers;
  for (dim_t box = 0; box < shape[0] * boxes; ++box) {
    for (const double number : DrawBox(random, centered)) numbers.push_back(number);
  }
  const Tensor scores = random.Normal(shape);
  const double threshold = static_cast<double>(random.Int(0, 8)) / 8;
  const double least = random.Pick({-HUGE_VAL, -0.5, 1.0});
  std::vector<Tensor> inputs = {Tensor({shape[0], boxes, 4}, numbers), scores,
                                Tensor({}, threshold)};
  if (least != -HUGE_VAL) inputs.emplace_back(TShape{1}, least);

  Tensor selected({shape[0] * shape[1] * most, 3}, 0.0);
  dim_t next = 0;
  for (dim_t list = 0; list < shape[0] * shape[1]; ++list) {
    const auto first = scores.values.begin() + list * boxes;
    const dim_t image = list / shape[1];
    std::vector<Values> kept;
    for (const dim_t number : Sorted({first, first + boxes}, false)) {
      Values box = Corners(&numbers[(image * boxes + number) * 4], centered);
      for (const int axis : {0, 1}) {
        if (!centered && box[axis] > box[axis + 2]) std::swap(box[axis], box[axis + 2]);
      }
      bool keeps = first[number] > least && static_cast<dim_t>(kept.size()) < most;
      for (const Values& other : kept) keeps = keeps && !Overlap(box, other, threshold);
      if (!keeps) continue;
      kept.push_back(box);
      for (const dim_t index : {image, list % shape[1], number})
        selected[next++] = static_cast<double>(index);
    }
  }
  return {{"non_max_suppression",
           attributes,
           DNNLNonMaxSuppressionForward,
           inputs,
           {Typed(selected), Count(next / 3)}}};
}

// A record is (class, score, box).
Case BoxNMSCase(Random& random) {
  const dim_t images = random.Int(1, 3);
  const dim_t boxes = random.Pick({1, 9, 70, 400});
  const bool centered = random.OneIn(3);
  const bool converts = random.OneIn(3);
  const bool has_classes = random.OneIn(2);
  const bool forced = random.OneIn(3);
  const dim_t topk = random.Pick({-1, -1, 5, 200});
  const double threshold = static_cast<double>(random.Int(0, 8)) / 8;
  const Attributes attributes = {{"overlap_thresh", Text(threshold)},
                                 {"valid_thresh", "-1"},
                                 {"topk", Text(topk)},
                                 {"id_index", has_classes ? "0" : "-1"},
                                 {"background_id", "2"},
                                 {"force_suppress", Flag(forced)},
                                 {"in_format", centered ? "center" : "corner"},
                                 {"out_format", centered != converts ? "center" : "corner"}};
  Tensor x = random.Normal({images, boxes, 6});
  for (dim_t at = 0; at < x.size(); at += 6) {
    x[at] = static_cast<double>(random.Int(0, 3));
    std::copy_n(DrawBox(random, centered).begin(), 4, &x[at + 2]);
  }
  Tensor y(x.shape, -1.0);
  Tensor dx(x.shape, 0.0);
  Tensor dy = random.Normal(x.shape);
  for (dim_t first = 0; first < x.size(); first += boxes * 6) {
    Values scores(boxes);
    for (dim_t j = 0; j < boxes; ++j) scores[j] = x[first + j * 6 + 1];
    Indices kept;
    dim_t seen = 0;
    for (const dim_t number : Sorted(scores, false)) {
      const dim_t at = first + number * 6;
      if (scores[number] <= -1 || (has_classes && x[at] == 2)) continue;
      const Values box = Corners(&x[at + 2], centered);
      bool keeps = topk < 0 || seen++ < topk;
      for (const dim_t other : kept) {
        if (has_classes && !forced && x[other] != x[at]) continue;
        keeps = keeps && !Overlap(box, Corners(&x[other + 2], centered), threshold);
      }
      if (!keeps) continue;
      const dim_t to = first + 6 * static_cast<dim_t>(kept.size());
      kept.push_back(at);
      std::copy_n(&x[at], 6, &y[to]);
      std::copy_n(&dy[to], 6, &dx[at]);
      const Values center = {(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0],
                             box[3] - box[1]};
      if (converts) std::copy_n((centered ? box : center).begin(), 4, &y[to + 2]);
    }
  }
  return {{"box_nms", attributes, DNNLBoxNMSForward, {x}, {{y, 1}}},
          Call{"_backward_contrib_box_nms", attributes, DNNLBoxNMSBackward, {dy, x}, {{dx, 1}}},
          false};
}

// They have no vector kernels of their own, so one code path is enough.
TEST(Selection, TopK) { ExpectReached(CheckCases(260, TopKCase, kAllTypes)); }
TEST(Selection, NonZero) { CheckCases(65, NonZeroCase, kAllTypes); }
TEST(Selection, Unique) { CheckCases(78, UniqueCase, kAllTypes); }
TEST(Selection, NonMaxSuppression) { CheckCases(70, NonMaxSuppressionCase); }
TEST(Selection, BoxNMS) { CheckCases(56, BoxNMSCase); }

TEST(Selection, RefusesWhatItCannotGive) {
  const auto run = [](const char* op, const Attributes& attributes, const Arrays& inputs) {
    Invoke(MakeAttrs(op, attributes), OpContext(), inputs);
  };
  const auto filled = [](const TShape& shape, double value) { return ToArray({shape, value}); };
  EXPECT_ERROR(run("topk", {{"k", "4"}}, {filled({3}, 0)}), "topk", "k is 4", "only 3");
  EXPECT_ERROR(run("argsort", {{"dtype", "uint8"}}, {filled({257}, 0)}), "uint8", "257");
  EXPECT_ERROR(
      run("non_max_suppression", {}, {filled({1, 2, 4}, 0), filled({1, 1, 2}, 0), filled({}, -1)}),
      "iou_threshold", "-1");
  EXPECT_ERROR(run("box_nms", {}, {filled({2, 5}, 0)}), "coord_start=2", "5 numbers");
}

}  // namespace
}  // namespace dnnl_ops::test::moved
