import os
import signal

from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

# A background job starts with SIGINT ignored, and the tests of Ctrl-C need it to interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    # The longest tests start first, so that no worker is left with them at the end.
    items.sort(key=lambda item: item.path.name != "test_calibration.py")
