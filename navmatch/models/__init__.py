"""The shipped networks, and what runs them."""

import os

# onnxruntime reports to its maker by default, and starts to while it is being imported. Only this variable is early
# enough to stop that, so it is set here, ahead of the one module that imports onnxruntime.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
