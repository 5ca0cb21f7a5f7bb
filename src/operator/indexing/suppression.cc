// non_max_suppression and _contrib_box_nms. Both rank the boxes that pass a threshold by their
// scores, and hand that list to SuppressBoxes.
#include "dnnl_ops/ops/suppression.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/indexing/indexed_rows.h"
#include "primitive/indexing/order.h"
#include "primitive/indexing/suppression.h"

namespace dnnl_ops {
namespace {

// A rough cost, since it depends on the data how many boxes pass the threshold.
constexpr int64_t kCyclesPerBox = 4;

void DeclareFormat(Fields& fields, const char* key, int& format, const char* description) {
  fields.Optional(key, format, description,
                  {{"corner", box_enum::kCorner}, {"center", box_enum::kCenter}});
}

void CheckFormat(int format) {
  Require(format == box_enum::kCorner || format == box_enum::kCenter, "the box format ", format,
          " is unknown");
}

// Lists the boxes whose scores exceed `least`, and returns how many they are.
template <typename T>
int64_t FindAbove(const T* scores, int64_t boxes, T least, int64_t* numbers) {
  constexpr int64_t kBlock = 32;
  int64_t count = 0;
  for (int64_t begin = 0; begin < boxes; begin += kBlock) {
    // Most of a detector's scores are low, so whole blocks are ruled out with vectors.
    if (begin + kBlock <= boxes) {
      int above = 0;
#pragma omp simd reduction(+ : above)
      for (int i = 0; i < kBlock; ++i) above += scores[begin + i] > least ? 1 : 0;
      if (above == 0) continue;
    }
    for (int64_t box = begin, end = Min(begin + kBlock, boxes); box < end; ++box) {
      numbers[count] = box;
      count += scores[box] > least ? 1 : 0;
    }
  }
  return count;
}

// Lists the `most` best of `count` boxes, best first.
template <typename T>
void Rank(const T* scores, int64_t stride, const int64_t* numbers, int64_t count, int64_t most,
          int64_t* ranked) {
  Scratch scratch;
  T* values = scratch.Take<T>(count);
  for (int64_t j = 0; j < count; ++j) values[j] = scores[numbers[j] * stride];
  OrderRow(TypeFlagOf<T>(), values, count, most, SortOrder::kDescending, ranked);
  for (int64_t j = 0; j < most; ++j) ranked[j] = numbers[ranked[j]];
}

void CheckBoxCount(dim_t boxes) {
  Require(boxes <= UINT32_MAX, "an image has ", boxes, " boxes, but may have at most ", UINT32_MAX);
}

namespace per_class {

enum Input { kBoxes, kScores, kIouThreshold, kScoreThreshold };

std::any Parse(Fields& fields) {
  NonMaxSuppressionParam param;
  fields.Optional("max_per_class", param.max_per_class,
                  "The most boxes that a class of an image keeps. None sets no limit.");
  DeclareFormat(fields, "format", param.format,
                "A box is any two opposite corners, or its centre and its two sizes.");
  fields.Fill(param);
  return param;
}

Signature CheckedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<NonMaxSuppressionParam>(attrs);
  CheckFormat(param.format);
  Require(param.max_per_class.value_or(0) >= 0, "max_per_class must not be negative, but is ",
          param.max_per_class.value_or(0));
  return {{"boxes scores iou_threshold score_threshold", 4, 3}, {"selected count", 2}};
}

dim_t MostKept(const Node& node) {
  return Min(node.Shape(kScores)[2],
             node.param<NonMaxSuppressionParam>().max_per_class.value_or(INT64_MAX));
}

void Shapes(Node& node) {
  const TShape& scores = node.Shape(kScores);
  Require(scores.ndim() == 3, "scores has shape ", scores,
          ", but must be (images, classes, boxes)");
  CheckBoxCount(scores[2]);
  node.InputShapeIs(kBoxes, {scores[0], scores[2], 4});
  for (int input = kIouThreshold; input < node.input_count(); ++input) {
    if (node.FindShape(input) == nullptr) node.InputShapeIs(input, {1});
    Require(node.Shape(input).Size() == 1, node.InputName(input), " has shape ", node.Shape(input),
            ", but must hold one number");
  }
  node.OutputShapeIs(0, {scores[0] * scores[1] * MostKept(node), 3});
  node.OutputShapeIs(1, {1});
}

void Types(Node& node) {
  node.InputTypeIs(kScores, node.FloatType(kBoxes));
  for (int input = kIouThreshold; input < node.input_count(); ++input)
    node.ParameterType(input, node.Type(kBoxes), node.Type(kBoxes));
  node.OutputTypeIs(0, kInt64);
  node.OutputTypeIs(1, kInt64);
}

// Gives each class of each image a list with room for MostKept boxes, and its size.
template <typename T>
void Select(Call& call, int64_t* lists, int64_t* sizes) {
  const auto read = [&](int input) {
    return static_cast<const T*>(call.Read(input, Form::Plain()));
  };
  const T overlap = *read(kIouThreshold);
  if (!(overlap >= 0 && overlap <= 1))
    call.Refuse(StrCat("iou_threshold must be from 0 to 1, not ", overlap));
  const bool takes_all = call.input_count() <= kScoreThreshold;
  const T least = takes_all ? 0 : *read(kScoreThreshold);
  const T* corners = read(kBoxes);
  const T* all_scores = read(kScores);
  const TShape& shape = call.Shape(kScores);
  const int64_t boxes = shape[2];
  const int64_t most = MostKept(call);
  const BoxFormat format = call.param<NonMaxSuppressionParam>().format == box_enum::kCenter
                               ? BoxFormat::kCenter
                               : BoxFormat::kCorners;
  const int64_t cycles = call.Size(kScores) * kCyclesPerBox;
  BalancedFor(shape[0] * shape[1], cycles, 1, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    auto* ranked = scratch.Take<int64_t>(boxes);
    auto* numbers = scratch.Take<int64_t>(boxes);
    if (takes_all) std::iota(numbers, numbers + boxes, 0);
    for (int64_t list = begin; list < end; ++list) {
      const T* scores = all_scores + list * boxes;
      const int64_t count = takes_all ? boxes : FindAbove(scores, boxes, least, numbers);
      const T* image = corners + list / shape[1] * boxes * 4;
      // A few of the best usually fill a short list, and then the others need not be sorted.
      for (int64_t best = 4 * most;; best *= 8) {
        if (best > count / 4) best = count;
        Rank(scores, 1, numbers, count, best, ranked);
        sizes[list] =
            SuppressBoxes({TypeFlagOf<T>(), format, image, 4, overlap, most}, ranked, best);
        if (sizes[list] == most || best == count) break;
      }
      std::copy_n(ranked, sizes[list], lists + list * most);
    }
  });
}

void Forward(Call& call) {
  const TShape& shape = call.Shape(kScores);
  const int64_t list_count = shape[0] * shape[1];
  const int64_t most = MostKept(call);
  auto* lists = call.scratch().Take<int64_t>(list_count * most);
  auto* sizes = call.scratch().Take<int64_t>(list_count);
  WithFloatType(call.dtype(), [&](auto type) { Select<decltype(type)>(call, lists, sizes); });
  const int64_t count = std::accumulate(sizes, sizes + list_count, int64_t{0});
  if (auto* next = static_cast<int64_t*>(call.Write(0, Form::Plain()))) {
    for (int64_t list = 0; list < list_count; ++list) {
      const int64_t image = list / shape[1];
      for (int64_t j = 0; j < sizes[list]; ++j) {
        *next++ = image;
        *next++ = list - image * shape[1];
        *next++ = lists[list * most + j];
      }
    }
    std::memset(next, 0, (list_count * most - count) * 3 * sizeof(int64_t));
  }
  call.Broadcast(1, &count, 0);
}

}  // namespace per_class

namespace records {

std::any Parse(Fields& fields) {
  BoxNMSParam param;
  fields.Optional("overlap_thresh", param.overlap_thresh,
                  "A box goes if its intersection over union with a kept box is larger.");
  fields.Optional("valid_thresh", param.valid_thresh, "Only boxes with a larger score take part.");
  fields.Optional("topk", param.topk,
                  "Only so many of the best take part. A negative number means all, and 0 copies "
                  "the data.");
  fields.Optional("coord_start", param.coord_start, "Where a record's four coordinates start.");
  fields.Optional("score_index", param.score_index, "Where a record has its score.");
  fields.Optional("id_index", param.id_index, "Where a record has its class. -1 means nowhere.");
  fields.Optional("background_id", param.background_id, "Boxes of this class take no part.");
  fields.Optional("force_suppress", param.force_suppress, "Boxes suppress those of any class.");
  DeclareFormat(fields, "in_format", param.in_format,
                "A box is (xmin, ymin, xmax, ymax), or (x, y, width, height).");
  DeclareFormat(fields, "out_format", param.out_format,
                "The same for the output. As in MXNet, a box whose first coordinate is negative is "
                "not converted.");
  fields.Fill(param);
  return param;
}

template <bool kBackward>
Signature CheckedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<BoxNMSParam>(attrs);
  CheckFormat(param.in_format);
  CheckFormat(param.out_format);
  Require(param.overlap_thresh >= 0, "overlap_thresh must be at least 0, not ",
          param.overlap_thresh);
  if (kBackward) return {{"out_grad data", 2}, {"data_grad", 1}};
  return UnarySignature(attrs);
}

void Shapes(Node& node) {
  SameShapes(node);
  const auto& param = node.param<BoxNMSParam>();
  const TShape& shape = node.Shape(0);
  Require(shape.ndim() >= 2, "data has shape ", shape, ", but must be (..., boxes, record)");
  CheckBoxCount(shape[shape.ndim() - 2]);
  const dim_t width = shape[shape.ndim() - 1];
  Require(param.coord_start >= 0 && param.coord_start <= width - 4 && param.score_index >= 0 &&
              param.score_index < width && param.id_index < width,
          "coord_start=", param.coord_start, ", score_index=", param.score_index,
          " and id_index=", param.id_index, " must lie within a record of ", width, " numbers");
}

// The numbers of one image's kept records, best first. Returns how many they are.
template <typename T>
int64_t SelectInImage(const BoxNMSParam& param, const T* image, int64_t boxes, int64_t width,
                      int64_t* ranked) {
  if (param.topk == 0) {
    std::iota(ranked, ranked + boxes, 0);
    return boxes;
  }
  const T* scores = image + param.score_index;
  const auto id = [&](int64_t box) { return image[box * width + param.id_index]; };
  Scratch scratch;
  auto* numbers = scratch.Take<int64_t>(boxes);
  int64_t valid = 0;
  for (int64_t box = 0; box < boxes; ++box) {
    if (param.id_index >= 0 && id(box) == static_cast<T>(param.background_id)) continue;
    if (scores[box * width] > param.valid_thresh) numbers[valid++] = box;
  }
  const int64_t count = param.topk < 0 ? valid : Min(valid, param.topk);
  Rank(scores, width, numbers, valid, count, ranked);
  int64_t* classes = nullptr;
  if (param.id_index >= 0 && !param.force_suppress) {
    classes = scratch.Take<int64_t>(count);
    for (int64_t j = 0; j < count; ++j) classes[j] = Saturate<int64_t>(id(ranked[j]));
  }
  const BoxFormat format =
      param.in_format == box_enum::kCenter ? BoxFormat::kCenter : BoxFormat::kOrderedCorners;
  return SuppressBoxes({TypeFlagOf<T>(), format, image + param.coord_start, width,
                        param.overlap_thresh, count, classes},
                       ranked, count);
}

// For each record of the output, the record of the data that it is, or -1.
template <typename T>
IndexedRows Select(Call& call, const T* data) {
  const TShape& shape = call.Shape(0);
  const int64_t boxes = shape[shape.ndim() - 2];
  const int64_t width = shape[shape.ndim() - 1];
  const int64_t total = call.Size(0) / width;
  auto* origins = call.scratch().Take<int64_t>(total);
  BalancedFor(total / boxes, total * kCyclesPerBox, 1, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * boxes; first < end * boxes; first += boxes) {
      int64_t* list = origins + first;
      const int64_t kept =
          SelectInImage(call.param<BoxNMSParam>(), data + first * width, boxes, width, list);
      for (int64_t j = 0; j < boxes; ++j) list[j] = j < kept ? first + list[j] : -1;
    }
  });
  return {{1, total, width}, origins, total};
}

template <typename T>
void Convert(int to_format, T* box) {
  if (box[0] < 0) return;
  for (int axis = 0; axis < 2; ++axis) {
    const T first = box[axis];
    const T second = box[axis + 2];
    box[axis] = to_format == box_enum::kCenter ? (first + second) / 2 : first - second / 2;
    box[axis + 2] = to_format == box_enum::kCenter ? second - first : first + second / 2;
  }
}

void Forward(Call& call) {
  const auto& param = call.param<BoxNMSParam>();
  WithFloatType(call.dtype(), [&](auto type) {
    using T = decltype(type);
    const auto* data = static_cast<const T*>(call.Read(0, Form::Plain()));
    const IndexedRows rows = Select(call, data);
    const int64_t width = rows.table.inner;
    auto* record = static_cast<T*>(call.Write(0, Form::Plain()));
    for (int64_t j = 0; j < rows.count; ++j, record += width) {
      if (rows.indices[j] < 0) {
        std::fill_n(record, width, T{-1});
        continue;
      }
      std::copy_n(data + rows.indices[j] * width, width, record);
      if (param.in_format != param.out_format && param.topk != 0)
        Convert(param.out_format, record + param.coord_start);
    }
  });
}

void Backward(Call& call) {
  WithFloatType(call.dtype(), [&](auto type) {
    const IndexedRows rows =
        Select(call, static_cast<const decltype(type)*>(call.Read(1, Form::Plain())));
    const void* gradient = call.Read(0, Form::Plain());
    const Sink sink = call.WriteOrAdd(0, Form::Plain());
    RunScatterRows(call.dtype(), rows, gradient, sink.data, sink.accumulate);
  });
}

}  // namespace records
}  // namespace

constexpr Op kNonMaxSuppressionOp = {
    "non_max_suppression",
    "",
    "ONNX's NMS. boxes is (images, N, 4) and scores (images, classes, N). Each class takes the "
    "boxes whose scores exceed score_threshold, best first, and keeps those whose intersection "
    "over "
    "union with every box kept before is at most iou_threshold. selected has rows (image, class, "
    "box), of which the first count are in use and the rest are 0. Both are int64.",
    traits::kPlain.WithGradient(Gradient::kZero),
    per_class::Parse,
    per_class::CheckedSignature,
    per_class::Shapes,
    per_class::Types,
    Widened<per_class::Forward>};

constexpr Op kBoxNMSOp = {
    "_contrib_box_nms",
    "_contrib_box_non_maximum_suppression box_nms",
    "MXNet's NMS. The last axis is a record with a box, its score and perhaps its class, and the "
    "one before it lists an image's records. Those that are kept come first, by falling score, and "
    "the rest are filled with -1.",
    traits::kPlain,
    records::Parse,
    records::CheckedSignature<false>,
    records::Shapes,
    SameFloatTypes,
    Widened<records::Forward>};

constexpr Op kBoxNMSBackwardOp = {
    "_backward_contrib_box_nms",
    "_backward__contrib_box_nms",
    "Puts the gradient of each kept record back in its place among zeros. As in MXNet, a change of "
    "format plays no part.",
    traits::kPlain.Backward(),
    records::Parse,
    records::CheckedSignature<true>,
    records::Shapes,
    SameFloatTypes,
    Widened<records::Backward>};

OpList SuppressionOperators() { return {&kNonMaxSuppressionOp, &kBoxNMSOp, &kBoxNMSBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLNonMaxSuppressionForward, kNonMaxSuppressionOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLBoxNMSForward, kBoxNMSOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLBoxNMSBackward, kBoxNMSBackwardOp)

}  // namespace dnnl_ops
