"""Makes the writer's process wait when a server says that it is asked too often."""

import time
from typing import Any

from urllib3.util import Retry

_TOO_MANY_REQUESTS, _MOST_WAITS, _LONGEST_WAIT_SECONDS = 429, 5, 120


def wait_when_throttled() -> None:
    """MLflow retries every failure or none, and a repeat could create a run twice; but a 429 has done nothing."""
    give_up = Retry.increment

    def increment(self: Retry, *arguments: Any, response: Any = None, **keywords: Any) -> Retry:
        waits = getattr(self, "waits", 0)
        if response is not None and response.status == _TOO_MANY_REQUESTS and waits < _MOST_WAITS:
            asked = self.get_retry_after(response)
            if (asked or 0) <= _LONGEST_WAIT_SECONDS:
                time.sleep(0 if asked else 2**waits)  # urllib3 itself sleeps for as long as it is asked to
                again: Any = self.new(respect_retry_after_header=True)
                again.waits = waits + 1
                return again
        return give_up(self, *arguments, response=response, **keywords)  # type: ignore[misc]

    Retry.increment = increment  # type: ignore[method-assign, assignment]
