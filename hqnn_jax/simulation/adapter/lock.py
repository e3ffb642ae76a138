"""The lock for PennyLane's Python.

PennyLane records gates in one queue for the whole process: a gate that one thread made while another
was tracing would land in the other's circuit. So threads take turns wherever PennyLane's Python runs.
"""

import threading

PENNYLANE_LOCK = threading.RLock()
