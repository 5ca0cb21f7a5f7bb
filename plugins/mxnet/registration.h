// The plugin's three parts.
#pragma once

namespace dnnl_ops::plugin {

inline constexpr char kHostSubgraph[] = "_dnnl_subgraph";

void RegisterOperator();
void RegisterSubgraph();
void RegisterPartitioner();

}  // namespace dnnl_ops::plugin
