package ruleset_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"qflow/ruleset"
	"qflow/xqueue"
)

// makePlan lets the message stand for the answer of a SplitLink too.
func makePlan(r *ruleset.Rule, m xqueue.Message) (ruleset.Plan, error) {
	if r.SplitLink != ruleset.NoLink {
		return r.PlanFrom(m, m)
	}
	return r.Plan(m)
}

// describe lists the sub-requests as "link properties body; ", or gives the error.
func describe(p ruleset.Plan, err error) string {
	var all []string
	for i := 0; err == nil && i < p.Len(); i++ {
		var request ruleset.Request
		if request, err = p.Request(i); err == nil {
			all = append(all, fmt.Sprintf("%s %v %s", outLinks[request.Link], request.Properties, request.Body))
		}
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(all, "; ")
}

func checkPlan(t *testing.T, name, got, want string) {
	t.Helper()
	cause, wantsError := strings.CutPrefix(want, "error: ")
	if got != want && (!wantsError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, cause)) {
		t.Errorf("%s:\n got %s\nwant %s", name, got, want)
	}
}

func TestMap(t *testing.T) {
	m := message("q", "zone", "us", "RC", "7", "Qflow-Subject", "feed")
	for entries, want := range map[string]string{
		`["west","east","west"]`:                                                           "west [{zone us}] q; east [{zone us}] q; west [{zone us}] q",
		`{"LinkTemplate":"db_##zone##"}`:                                                   "db_us [{zone us}] q",
		`{"LinkTemplate":"##zone##","LinkSubstitution":"s/us/west/"}`:                      "west [{zone us}] q",
		`[{"LinkTemplate":"east","FieldName":"zone","Template":"x##zone##"},"west"]`:       "east [{zone xus}] q; west [{zone us}] q",
		`{"LinkTemplate":"east","FieldName":"body","Template":"##Qflow-Subject## ##RC##"}`: "east [{zone us}] feed 7",
		`{"LinkTemplate":"east","FieldName":"Qflow-Task","Template":"t"}`:                  "east [{zone us} {Qflow-Task t}] q",
		`{"LinkTemplate":"##to|done##"}`:                                                   `error: "done", which is no collectible`,
		`{"LinkTemplate":"##to##"}`:                                                        `error: no property "to"`,
	} {
		checkPlan(t, entries, describe(rule(t, `"SelectedOutLink":`+entries).Plan(m)), want)
	}
}

func TestSplit(t *testing.T) {
	const toEast, allowEmpty = `,"SelectedOutLink":"east"`, `,"AllowEmpty":true`
	for _, c := range [][3]string{
		{`"JSONPath":"a"` + toEast, "\uFEFF" + `{"a":["x\n", "" ,{"b": 1.0}]}`, "east [] x\n; east [] ; east [] {\"b\": 1.0}"},
		{`"JSONPath":"a[-1]"` + toEast, `{"a":[[0],[1,2]]}`, "east [] 1; east [] 2"},
		{`"JSONPath":"a"` + toEast, "\uFEFF" + `{"a":"one"}`, "east [] one"},
		{`"JSONPath":"a"` + toEast, `{"a":[1],`, "error: cannot split"},
		{`"JSONPath":"a"` + toEast, `{"a":null}`, "error: no items"},
		{`"JSONPath":"a"` + toEast + allowEmpty, `{"a":[]}`, ""},
		{`"JSONPath":"a"` + toEast + allowEmpty, `{}`, "error: nothing at the JSONPath a"},
		{`"Split":{"JSONPath":"$"},"SelectedOutLink":["east","west"]`, `[1,2]`, "east [] 1; west [] 1; east [] 2; west [] 2"},
		{`"Split":{"JSONPath":"a"},"SelectedOutLink":{"LinkTemplate":"##body.to##","FieldName":"body","Template":"##request.body.id##/##body.to##"}`,
			`{"a":[{"to":"west"},{"to":"east"}],"id":7}`, "west [] 7/west; east [] 7/east"},
		{`"Split":{"XPath":"//b"}` + toEast, `<a><b>1</b><c/><b/></a>`, "east [] <b>1</b>; east [] <b/>"},
		{`"Split":{"XPath":"//b"}` + toEast, `<a/>`, "error: no items"},
		{`"Split":{"Buckets":"##body##"}` + toEast, "2", `east [] {"Bucket":0,"Buckets":2}; east [] {"Bucket":1,"Buckets":2}`},
		{`"Split":{"Buckets":"##body##"}` + toEast, "-1", `error: Buckets is "-1"`},
		{`"Split":{"Range":{"From":1,"To":"##body##","Size":4}}` + toEast, "0", "error: no items"},
		{`"Split":{"Range":{"From":1,"To":"##last##","Size":4}}` + toEast, "", `error: To: the message has no property "last"`},
		{`"Split":{"Link":"west"}` + toEast, `["x"]`, "east [] x"},
		{`"Split":{"Link":"west","JSONPath":"a"}` + toEast, `{"a":["x"]}`, "east [] x"},
		{`"Split":{"Link":"west"}` + toEast, `{"error":1}`, "error: want a JSON array"},
		{`"Split":{"Link":"west"}` + toEast + allowEmpty, `null`, ""},
	} {
		checkPlan(t, c[0]+" of "+c[1], describe(makePlan(rule(t, c[0]), message(c[1]))), c[2])
	}
}

func TestSplitLimit(t *testing.T) {
	for keys, fits := range map[string]bool{
		`"SelectedOutLink":"east","Split":{"Buckets":10000000}`:                                      true,
		`"SelectedOutLink":"east","Split":{"Buckets":"##body##"}`:                                    false,
		`"SelectedOutLink":["east","west"],"Split":{"Buckets":5000001}`:                              false,
		`"SelectedOutLink":"east","Split":{"Range":{"From":1,"To":10000000,"Size":1}}`:               true,
		`"Split":{"Range":{"From":-9223372036854775808,"To":"##body##","Size":1}}`:                   false,
		`"Split":{"Range":{"From":-9223372036854775808,"To":"##body##","Parts":"1000000000000000"}}`: false,
	} {
		_, err := rule(t, keys).Plan(message(fmt.Sprint(int64(math.MaxInt64))))
		if fits && err != nil || !fits && !errors.Is(err, xqueue.ErrTooLarge) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

func TestRangesCoverEvenly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	bound := func() int64 {
		near := random.Int64N(20)
		return []int64{math.MinInt64 + near, math.MaxInt64 - near, math.MinInt64, math.MaxInt64, near - 10, int64(random.Uint64())}[random.IntN(6)]
	}
	rules := map[string]*ruleset.Rule{}
	for _, by := range []string{"Size", "Parts"} {
		rules[by] = rule(t, `"SelectedOutLink":"east","Split":{"Range":{"From":"##a##","To":"##b##","`+by+`":"##n##"}}`)
	}
	for range 2000 {
		a, b := bound(), bound()
		from, to := min(a, b), max(a, b)
		by, n := "Parts", 1+random.Int64N(12)
		if random.IntN(2) == 0 {
			by, n = "Size", int64((uint64(to)-uint64(from))/uint64(n+2))+1
		}
		m := message("", "a", fmt.Sprint(from), "b", fmt.Sprint(to), "n", fmt.Sprint(n))
		plan, err := rules[by].Plan(m)
		if err != nil {
			t.Fatal(by, m, err)
		}
		end := new(big.Int).Add(big.NewInt(to), big.NewInt(1))
		quotient, rest := new(big.Int).QuoRem(new(big.Int).Sub(end, big.NewInt(from)), big.NewInt(n), new(big.Int))
		next := big.NewInt(from)
		for i := range plan.Len() {
			width := big.NewInt(n)
			if by == "Parts" && int64(i) < rest.Int64() {
				width.Add(quotient, big.NewInt(1))
			} else if by == "Parts" {
				width = quotient
			} else if int64(i) == quotient.Int64() {
				width = rest
			}
			start := next
			next = new(big.Int).Add(start, width)
			want, _ := json.Marshal(struct{ Start, End *big.Int }{start, next})
			if request, _ := plan.Request(i); width.Sign() == 0 || string(request.Body) != string(want) {
				t.Fatalf("%s %v: item %d is %s, want %s", by, m.Properties, i, request.Body, want)
			}
		}
		if next.Cmp(end) != 0 {
			t.Fatalf("%s %v: the items end at %v", by, m.Properties, next)
		}
	}
}

func TestChildren(t *testing.T) {
	r := rule(t, `"SelectedOutLink":"east","MaxDepth":3,"MapLinks":["west"]`)
	parent := ruleset.Request{Message: message("p", "Qflow-Task", "old"), Link: east}
	for _, c := range [][3]string{
		{"west", `["a",2]`, "west [{Qflow-Task west}] a; west [{Qflow-Task west}] 2"},
		{"db_us", `[{}]`, "east [{Qflow-Task db_us}] {}"},
		{"scan", `[]`, ""},
		{"scan", `null`, "error: want a JSON array"},
		{"scan", `[1`, "error: Qflow-Map"},
		{"*", `[{"Items":["a"],"Task":"west"},{"Task":"x","Items":[]}, {"Task":"y","Items":[[1]]}]`, "west [{Qflow-Task west}] a; east [{Qflow-Task y}] [1]"},
		{"*", `[]`, ""},
		{"*", `[{"Task":"x"}]`, "error: each element must be"},
		{"*", `[1]`, "error: each element must be"},
	} {
		checkPlan(t, c[1], describe(r.Children(parent, message(c[1], "Qflow-Map", c[0], "other", "1"))), c[2])
	}
}

func TestPlainWorkDoesNotAllocate(t *testing.T) {
	set, m := mustLoad(t, routes(32, `"type":"^t%d$"`)), message(`["a",2]`, "type", "t7", "Device", "sda", "Count", "1")
	items, _ := rule(t, `"Split":{"JSONPath":"$"}`).Plan(m)
	allocations := testing.AllocsPerRun(10, func() {
		r, _ := set.Match(m)
		plan, _ := r.Plan(m)
		_, _ = plan.Request(0)
		_, _ = items.Request(0)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// routes makes rulesets that differ in one condition, a format for their number.
func routes(n int, condition string) string {
	var list strings.Builder
	for i := range n {
		fmt.Fprintf(&list, `{"Name":"r%d","SelectedOutLink":"east","JMSPropertyGroup":{"Device":"^sd","Count":"^\\d+$",%s}},`, i, fmt.Sprintf(condition, i))
	}
	return list.String()
}
