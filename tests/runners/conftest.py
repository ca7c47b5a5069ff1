import os

import torch

# Triton reads this as it is imported, and parts of torch import it.
if not torch.cuda.device_count():
    os.environ["TRITON_INTERPRET"] = "1"
