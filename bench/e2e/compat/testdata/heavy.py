# Usage: python3 heavy.py <library> <url>. Takes a library to a large limit, and prints what it was told.
import sys
import time

import redis

library, url = sys.argv[1:]
client = redis.Redis.from_url(url)


# It keeps a user's history in one string. With IGNORE_EXCEPTIONS, an error would lift the limit.
def django_rest_framework():
    import django
    from django.conf import settings

    cache = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": url, "OPTIONS": {"IGNORE_EXCEPTIONS": True}}
    settings.configure(CACHES={"default": cache})
    django.setup()
    from rest_framework.throttling import SimpleRateThrottle

    class Daily(SimpleRateThrottle):
        rate = "10000/day"

        def get_cache_key(self, request, view):
            return "alice"

    Daily.cache.set("alice", [time.time()] * 9990, 86400)
    return [sum(Daily().allow_request(None, None) for _ in range(20))]


# Its script adds a member for each unit of weight.
def pyrate_limiter():
    from pyrate_limiter import Duration, Rate, RateItem, RedisBucket

    bucket = RedisBucket.init([Rate(108_000, Duration.HOUR)], client, "bucket")
    answers = [bucket.put(RateItem("alice", bucket.now(), weight)) for weight in (100_000, 8_001, 8_000, 1)]
    return answers + [bucket.count()]


# Its script makes a list of the whole cost, pushes it, and only then trims the log and gives it a deadline.
def limits():
    from limits import RateLimitItemPerHour
    from limits.storage import storage_from_string
    from limits.strategies import MovingWindowRateLimiter

    limiter, item = MovingWindowRateLimiter(storage_from_string(url)), RateLimitItemPerHour(100_000)
    key = "LIMITS:" + item.key_for("alice")
    client.rpush(key, *[1] * 100_000)  # a full log, of hits that have left the window
    answers = [limiter.hit(item, "alice", cost=cost) for cost in (100_000, 1)]
    return answers + [client.llen(key), client.ttl(key) > 0]


print(*globals()[library]())
