#pragma once

namespace dnnl_ops {

template <typename Signature>
class FunctionRef;

// Any callable as an argument, without a template or an allocation. It does not own the callable.
template <typename Result, typename... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <typename Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* erased, Arguments... arguments) {
          return (*static_cast<const Callable*>(erased))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace dnnl_ops
