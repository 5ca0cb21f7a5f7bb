// Non-maximum suppression (NMS) of a detector's boxes, in ONNX's and in MXNet's form.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace box_enum {
/// Two corners, or a centre followed by two sizes.
enum Format { kCorner, kCenter };
}  // namespace box_enum

struct DNNL_OPS_API NonMaxSuppressionParam {
  std::optional<dim_t> max_per_class;
  int format = box_enum::kCorner;
};

/// non_max_suppression: boxes, scores, iou_threshold, [score_threshold] -> selected, count.
DNNL_OPS_API OperatorFunction DNNLNonMaxSuppressionForward;

struct DNNL_OPS_API BoxNMSParam {
  float overlap_thresh = 0.5;
  float valid_thresh = 0;
  int topk = -1;
  int coord_start = 2;
  int score_index = 1;
  int id_index = -1;
  int background_id = -1;
  bool force_suppress = false;
  int in_format = box_enum::kCorner;
  int out_format = box_enum::kCorner;
};

/// _contrib_box_nms: x -> y.
DNNL_OPS_API OperatorFunction DNNLBoxNMSForward;
/// dy, x -> dx.
DNNL_OPS_API OperatorFunction DNNLBoxNMSBackward;

}  // namespace dnnl_ops
