"""What a CUDA graph does to a step, done on the CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ledger.runners.nets.device import capture


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it replays operators on the same tensors, without Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tags = torch.Tag
        banned = {
            tags.data_dependent_output,
            tags.dynamic_output_shape,
            tags.nondeterministic_seeded,
        }
        assert not banned & set(operator.tags), f"{operator} cannot be captured"
        assert operator is not torch.ops.aten.lift_fresh.default, "copies from the host"
        result = operator(*args, **kwargs or {})
        self.calls.append((operator, args, kwargs or {}, result))
        return result

    def replay(self):
        for operator, args, kwargs, result in self.calls:
            fresh = operator(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def capture_on_tape(step, state):
    tape = Tape()

    def record():
        with tape:
            step()

    capture(record, state)
    return tape.replay
