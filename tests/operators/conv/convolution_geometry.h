// Each of these draws convolutions of one kind, small enough for the reference.
#pragma once

#include "operators/conv/convolution_case.h"

namespace dnnl_ops::test {

Geometry Tiny(Random& random);
Geometry General(Random& random);
Geometry OneTap(Random& random);
Geometry LongReduction(Random& random);
Geometry ManyPixels(Random& random);
Geometry SparseWindows(Random& random);
Geometry WidePadding(Random& random);
Geometry Winograd3x3(Random& random);
Geometry WinogradManyTiles(Random& random);
Geometry WinogradManyChannels(Random& random);
Geometry WinogradOtherKernels(Random& random);
Geometry Depthwise(Random& random);
Geometry DepthwiseManyChannels(Random& random);
Geometry DepthwiseLongFilter(Random& random);
Geometry WinogradNarrowGroups(Random& random);
Geometry PastTheCaches(Random& random);
Geometry DepthwiseMultiplier(Random& random);
Geometry NarrowGroups(Random& random);
Geometry StridedGroups(Random& random);
// Its data gradient has deep sums for a vector or so of channels.
Geometry DeepToNarrow(Random& random);
Geometry FewSourceChannels(Random& random);
Geometry FewDestinationChannels(Random& random);
Geometry AnyKind(Random& random);
Geometry AnyWinograd(Random& random);
Geometry EmptyBatch(Random& random);
Geometry With2048Channels(Random& random);

}  // namespace dnnl_ops::test
