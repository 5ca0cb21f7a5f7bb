#pragma once

#include "primitive/window/pass.h"

namespace dnnl_ops {

// Computes a box of targets in all images and channels. Its tables take memory for each target of
// each axis.
void RunSection(const WindowPlan& plan, const Range (&targets)[kWindowAxes]);

}  // namespace dnnl_ops
