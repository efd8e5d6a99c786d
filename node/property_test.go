package node

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"qflow/xqueue"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func milliseconds(random *rand.Rand, below int) time.Duration {
	return time.Duration(random.IntN(below)) * time.Millisecond
}

// randomRoom has the keys that change when a sub-request is sent, but not what it comes to.
func randomRoom(random *rand.Rand) string {
	return oneOf(random, ``, `"MaxInFlight": 1,`, `"MaxInFlight": 3,`) +
		oneOf(random, ``, ``, `"Rate": "200/s",`) +
		oneOf(random, ``, `"HedgeAfter": "7ms",`) +
		oneOf(random, ``, `"RetryInterval": "5ms",`)
}

func randomMap(random *rand.Rand) string {
	return oneOf(random, `"SelectedOutLink": ["a", "b", "a"],`, `"SelectedOutLink": ["a", "b"], "Split": {"Buckets": 4},`,
		`"SelectedOutLink": "a", "Split": {"Buckets": 9},`, `"SelectedOutLink": ["b"], "Split": {"Link": "plan"},`)
}

func randomNode(random *rand.Rand, capacityOfA int, rules ...string) string {
	return fmt.Sprintf(`{"Name": "n", "LinkName": "in", "Capacity": %d, "Ruleset": [%s],
		"OutLink": ["done", "failure", "nohit", {"Name": "a", "Capacity": %d}, {"Name": "b", "Capacity": %d}, "plan", "last"]}`,
		oneOf(random, 1, 3, 100), strings.Join(rules, ","), capacityOfA, oneOf(random, 1, 2, 100))
}

func TestEveryMessageEndsOnceAndLeavesNothing(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 1))
		rule := func(name string) string {
			keys := `"Broadcast": true, "SelectedOutLink": ["a", "b"],` + oneOf(random, ``, `"Quorum": 3,`, `"IdleTimeout": "9ms",`)
			if random.IntN(8) > 0 {
				keys = randomMap(random) + randomRoom(random) +
					oneOf(random, ``, `"Quorum": 1,`, `"Quorum": 2,`, `"Quorum": "60%",`) +
					oneOf(random, ``, `"RequestTimeout": "15ms",`) +
					oneOf(random, ``, ``, `"ReduceLink": "last",`) +
					fmt.Sprintf(`"MaxRetry": %d, "MaxDepth": %d,`, random.IntN(3), 1+random.IntN(3))
			}
			return fmt.Sprintf(`{"Name": %q, "JMSPropertyGroup": {"rule": %[1]q}, %s "WaitForAll": %t, "ReduceOnFailure": %t, "TimeToLive": %q,
				"BodyAggregation": %s}`, name, keys, random.IntN(2) == 0, random.IntN(2) == 0, oneOf(random, "20ms", "200ms", "5s"),
				oneOf(random, `{"Operation": "collect"}`, `{"Operation": "merge", "JSONPath": "$"}`))
		}
		capacityOfA := oneOf(random, 1, 2, 100)
		var s *simulation
		s = simulate(t, randomNode(random, capacityOfA, rule("x"), rule("y")), oneOf[int64](random, 12_000, 1<<30, 1<<30), func(r *request) {
			reply := oneOf(random,
				func() { r.answer("[1]") }, func() { r.answer("[1, 2]") }, func() { r.answer("[3]") }, func() { r.answer("[4]") },
				func() { r.answer("[1]"); r.answer("[1]") },
				func() { r.answer("[1, 2]", xqueue.MapProperty, "more") },
				func() { r.answer("[]", xqueue.MapProperty, "more") },
				func() { r.answer("down", "ReturnCode", "7") },
				func() { r.answer("[broken") },
				func() {})
			if random.IntN(4) == 0 {
				reply()
			} else {
				s.after(milliseconds(random, 25), reply)
			}
			if used := s.node.core.links[FirstCollectible].room.used; used > capacityOfA {
				t.Fatalf("seed %d: link a has %d unanswered, above its capacity of %d", seed, used, capacityOfA)
			}
		})
		var checks []func()
		for range 1 + random.IntN(8) {
			s.after(milliseconds(random, 40), func() {
				d, endings := s.send("q", "rule", oneOf(random, "x", "x", "y", "none"))
				cancelled := random.IntN(8) == 0
				if cancelled {
					s.after(milliseconds(random, 20), d.Cancel)
				}
				checks = append(checks, func() {
					if n := len(*endings); n > 1 || n == 0 && !cancelled {
						t.Fatalf("seed %d: a message ended %d times", seed, n)
					}
					for _, r := range *endings {
						if cause := r.Properties.Get(xqueue.ErrorProperty); (cause != "") != (r.Outcome == xqueue.Failure) {
							t.Fatalf("seed %d: outcome %v with the error %q", seed, r.Outcome, cause)
						}
						outcomes[fmt.Sprint(r.Outcome, r.Status)]++
					}
				})
			})
		}
		if random.IntN(10) == 0 {
			s.after(milliseconds(random, 60), func() { s.node.Stop(xqueue.ErrStopping) })
		}
		s.run()
		for _, check := range checks {
			check()
		}
	}
	for _, want := range []string{"done 0", "nohit 404", "failure 502", "failure 503", "failure 504"} {
		if outcomes[want] < 50 {
			t.Errorf("only %d messages ended as %q, so the test has lost its reach: %v", outcomes[want], want, outcomes)
		}
	}
}

func TestTheResultDoesNotDependOnTheOrderOfArrival(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		rule := fmt.Sprintf(`{"Name": "r", %s "MaxDepth": 3, "MaxRetry": 1, "Quorum": 1, "WaitForAll": true, "BodyAggregation": %s,
			"Aggregation": [{"FieldName": "n", "Operation": "max"}, {"FieldName": "all", "Operation": "append", "Of": "n", "Delimiter": ","},
				{"FieldName": "sum", "Operation": "sum", "Of": "n"}]}`,
			randomMap(random)+randomRoom(random),
			oneOf(random, `{"Operation": "collect"}`, `{"Operation": "append"}`, `{"Operation": "last"}`, `{"Operation": "merge", "JSONPath": "$"}`,
				`{"Operation": "union", "JSONPath": "$", "KeyTemplate": "##n##", "SortBy": "n"}`))
		nodeJSON := randomNode(random, oneOf(random, 1, 100), rule)

		var first xqueue.Result
		for shuffle := range 5 {
			var s *simulation
			s = simulate(t, nodeJSON, 1<<30, func(r *request) {
				// The reply depends on the task and the attempt alone, and only its time on chance.
				id, attempt := r.Source.Identity()
				place := id[strings.LastIndexByte(id, '/')+1:]
				hash := fnv.New32a()
				fmt.Fprint(hash, seed, place)
				n := int(hash.Sum32() % 10)
				s.after(milliseconds(random, 20), func() {
					switch {
					case place == "plan":
						r.answer("[1, 2, 3]")
					case n == 0 || n == 1 && attempt == 1:
						r.answer("down", "ReturnCode", "7")
					case n < 5 && strings.Count(place, ".") < 2:
						r.answer(`["x", "y"]`, xqueue.MapProperty, "more")
					default:
						r.answer(fmt.Sprintf(`[{"n": %d, "from": %q}]`, n, place), "n", strconv.Itoa(n))
					}
				})
			})
			_, endings := s.send("q")
			s.run()
			if got := (*endings)[0]; shuffle == 0 {
				first = got
			} else if got.Outcome != first.Outcome || got.Outcome == xqueue.Done && !reflect.DeepEqual(got, first) {
				t.Fatalf("seed %d: one order gave %v %s\nand another %v %s", seed, first.Properties, first.Body, got.Properties, got.Body)
			}
		}
	}
}
