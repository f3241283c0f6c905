"""Usage: python3 client.py CLIENT URL USER...

Calls RATELIMIT for the users one by one, then in a batch, then one by one. Prints each reply.
"""
import sys

import redis

name, url, *users = sys.argv[1:]
client = {
    "redis-py": lambda: redis.Redis.from_url(url),
    "redis-py-resp3": lambda: redis.Redis.from_url(url, protocol=3),
    "redis-py-cluster": lambda: redis.RedisCluster.from_url(url),
    "redis-py-cluster-resp3": lambda: redis.RedisCluster.from_url(url, protocol=3),
}[name]()


def call_all(target):
    return [target.execute_command("RATELIMIT", user, "search", "LIMIT", 2, "1h") for user in users]


replies = call_all(client)
pipeline = client.pipeline()
call_all(pipeline)
replies += pipeline.execute()
replies += call_all(client)
for reply in replies:
    print(*reply)
