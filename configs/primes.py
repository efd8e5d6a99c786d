"""The persistent worker of primes.json: it reads a line for each task, and writes one."""
import json
import math
import sys


def primes(part):
    """The map: the primes of one part of the range."""
    return [n for n in range(part["Start"], part["End"]) if all(n % d for d in range(2, math.isqrt(n) + 1))]


def widest_gap(results):
    """The reduce. A gap may span two parts, so no sum or max could find it."""
    found = [prime for result in results for prime in json.loads(result["Body"])]
    gap = max(zip(found, found[1:]), key=lambda pair: pair[1] - pair[0], default=None)
    return {"primes": len(found), "widest_gap": gap}


for line in sys.stdin:
    body = json.loads(json.loads(line)["Body"])
    answer = widest_gap(body) if isinstance(body, list) else primes(body)
    print(json.dumps({"Body": answer}), flush=True)
