# Usage: python3 limiter.py <strategy>/<seconds> <limit> <url> <plain | cluster | sentinel>. It converses as limiter.js does.
import sys

from limits import RateLimitItemPerSecond
from limits.storage import storage_from_string
from limits.strategies import STRATEGIES

variant, limit, url, mode = sys.argv[1:]
strategy, seconds = variant.split("/")
if mode == "cluster":
    url = url.replace("redis://", "redis+cluster://").removesuffix("/0")
storage = storage_from_string(url)
limiter = STRATEGIES[strategy](storage)
item = RateLimitItemPerSecond(int(limit), int(seconds))

for line in sys.stdin:
    user = line.strip()
    if user == "reset":
        storage.reset()
        print(True, 0, flush=True)
    else:
        print(limiter.hit(item, user), limiter.get_window_stats(item, user).remaining, flush=True)
