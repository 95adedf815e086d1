"""The standard `onnx.backend` interface, through which ONNX's own tests run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, defs, helper
from onnx.backend import base

from .model import load
from .reading import read
from .registry import UnsupportedModel


class Prepared(base.BackendRep):
    def __init__(self, model: ModelProto) -> None:
        self.function: Any = load(model)
        self._outputs = base.namedtupledict("Outputs", self.function.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The outputs can be looked up by position or by name."""
        if isinstance(inputs, Mapping):
            return self._outputs(*self.function(**inputs))
        return self._outputs(*self.function(*([inputs] if isinstance(inputs, np.ndarray) else inputs)))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            read(model)
        except UnsupportedModel:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if not cls.supports_device(device):
            raise ValueError(f"models run on the CPU, not on {device!r}")
        return Prepared(model)

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(x) for name, x in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        # The checker insists on a type for each output, though nothing reads it.
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], node.op_type, declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)
