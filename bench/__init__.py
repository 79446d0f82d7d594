"""Benchmarks of convlite beside its peers. Run `python -m bench --help` from the repository's root."""

import os

# The peers and the sources of networks would otherwise report their use over the network. OpenVINO's only switch
# that is not a file in the user's home is the one for CI.
os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
