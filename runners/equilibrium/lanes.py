"""Small vector loops, which LLVM compiles for this CPU when they are first needed.

A value is a vector of neighbouring channels, its *lanes*. Python's own loops unroll as the code is
written; `Kernel.loop` makes one that runs. llvmlite carries LLVM, so no compiler need be installed.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from llvmlite import binding, ir
from torch import Tensor

Value = Any
"""An LLVM value: a vector of lanes, or a loop's counter."""

Layout = tuple[torch.dtype, tuple[int, ...]]
"""One example's share of a contiguous tensor, channels last."""

_INDEX = ir.IntType(64)
_TYPES = {torch.float32: ir.FloatType(), torch.float64: ir.DoubleType(), torch.int64: _INDEX}
_MOST_LANES = 16


@dataclass(frozen=True)
class Array:
    """The lanes in hand of one example, indexed by every axis but the channels'."""

    code: ir.IRBuilder
    start: Value
    shape: tuple[int, ...]
    vector: ir.VectorType

    def __getitem__(self, index: tuple[Value, ...]) -> Value:
        return self.code.load(self._address(index), align=1)

    def __setitem__(self, index: tuple[Value, ...], value: Value) -> None:
        self.code.store(value, self._address(index), align=1)

    def _address(self, index: tuple[Value, ...]) -> Value:
        address = self.start
        for axis, position in enumerate(index, start=1):
            position = _INDEX(position) if isinstance(position, int) else position
            stride = _INDEX(math.prod(self.shape[axis:]))
            address = self.code.gep(address, [self.code.mul(position, stride)])
        return self.code.bitcast(address, self.vector.as_pointer())


class Kernel:
    """A function from one batch to others, all with the same number of channels."""

    def __init__(self, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        dtype, shape = inputs[0]
        self._channels = shape[-1]
        self._lanes = math.gcd(self._channels, _MOST_LANES)
        self.numbers = ir.VectorType(_TYPES[dtype], self._lanes)
        self.indices = ir.VectorType(_INDEX, self._lanes)
        pointers = [_TYPES[kind].as_pointer() for kind, _ in [*inputs, *outputs]]
        signature = ir.FunctionType(ir.VoidType(), [_INDEX, *pointers])
        self._function = ir.Function(ir.Module(), signature, "kernel")
        self.code = ir.IRBuilder(self._function.append_basic_block())

    def scratch(self, *shape: int) -> Array:
        """Working memory on the stack. Ask for it before `define`."""
        memory = self.code.alloca(self.numbers, math.prod(shape))
        start = self.code.bitcast(memory, self.numbers.element.as_pointer())
        return Array(self.code, start, (*shape, self._lanes), self.numbers)

    @contextmanager
    def define(self) -> Iterator[list[Array]]:
        """Write what happens to one example's lanes of the inputs and outputs, then compile."""
        code, (count, *pointers) = self.code, self._function.args
        with self.loop(count) as example, self.loop(self._channels // self._lanes) as block:
            channel = code.mul(block, _INDEX(self._lanes))
            arrays = []
            for pointer, (dtype, shape) in zip(pointers, self._inputs + self._outputs, strict=True):
                offset = code.add(code.mul(example, _INDEX(math.prod(shape))), channel)
                vector = ir.VectorType(_TYPES[dtype], self._lanes)
                arrays.append(Array(code, code.gep(pointer, [offset]), shape, vector))
            yield arrays
        code.ret_void()
        self._engine = _compile(self._function.module)
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(pointers))
        self._run = prototype(self._engine.get_function_address("kernel"))

    @contextmanager
    def loop(self, stop: Value, *, start: int = 0) -> Iterator[Value]:
        code, before = self.code, self.code.block
        test, body, after = (code.append_basic_block() for _ in range(3))
        code.branch(test)
        code.position_at_end(test)
        counter = code.phi(_INDEX)
        counter.add_incoming(_INDEX(start), before)
        stop = _INDEX(stop) if isinstance(stop, int) else stop
        code.cbranch(code.icmp_signed("<", counter, stop), body, after)
        code.position_at_end(body)
        yield counter
        counter.add_incoming(code.add(counter, _INDEX(1)), code.block)
        code.branch(test)
        code.position_at_end(after)

    def product(self, matrix: Tensor, values: Sequence[Value]) -> list[Value]:
        """A constant matrix times a column of values. Its zeros cost nothing."""
        sums: list[Value] = [None] * len(matrix)
        # Column by column, so that neighbouring instructions do not wait for one another.
        for value, column in zip(values, matrix.T.tolist(), strict=True):
            for row, entry in enumerate(column):
                if entry:
                    term = self.code.fmul(value, self.numbers(entry), flags=["contract"])
                    if sums[row] is not None:
                        term = self.code.fadd(term, sums[row], flags=["contract"])
                    sums[row] = term
        return [self.numbers(0) if total is None else total for total in sums]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        count = len(inputs[0])
        # The compiled code trusts its pointers, so nothing else may reach it.
        given = [(tensor.device.type, tensor.dtype, tuple(tensor.shape)) for tensor in inputs]
        expected = [("cpu", dtype, (count, *shape)) for dtype, shape in self._inputs]
        if given != expected:
            raise ValueError(f"this kernel takes {expected}, not {given}")
        outputs = [inputs[0].new_empty(count, *shape, dtype=kind) for kind, shape in self._outputs]
        tensors = [tensor.contiguous() for tensor in inputs] + outputs
        self._run(count, *(tensor.data_ptr() for tensor in tensors))
        return outputs


def _compile(module: ir.Module) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    return engine
