"""Reads `go test -json`, and prints only what did not pass. A skipped test fails."""
import collections
import json
import sys

output = collections.defaultdict(list)
passed = faults = 0
for line in sys.stdin:
    event = json.loads(line)
    action, package, test = event["Action"], event.get("Package"), event.get("Test")
    if action == "build-output":
        print(event["Output"], end="")
    elif action == "output":
        output[package, test].append(event["Output"])
    elif action == "fail" or action == "skip" and test:
        faults += 1
        # A package that panics or times out leaves its last words with the tests that were running.
        for key in [k for k in output if k == (package, test) or k[0] == package and not test]:
            print("".join(output.pop(key)[-300:]), end="", flush=True)
    elif action == "pass":
        lines = output.pop((package, test), [""])
        if test:
            passed += 1
        else:
            print(lines[-1], end="", flush=True)
print(f"{passed} tests passed, {faults} failed or skipped")
sys.exit(1 if faults or not passed else 0)
