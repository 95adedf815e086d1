"""Hypothesis profiles. The default, `ci`, is quick and the same on every run; `long` searches afresh.

Choose one with `pytest --hypothesis-profile=long`.
"""

from hypothesis import HealthCheck, settings

# A first call compiles, and machines are shared, so time says nothing about a test.
UNTIMED = settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("ci", UNTIMED, derandomize=True, database=None, max_examples=100)
settings.register_profile("long", UNTIMED, derandomize=False, max_examples=5000, print_blob=True)
settings.load_profile("ci")
