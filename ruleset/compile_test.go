package ruleset_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"qflow/internal/config"
	"qflow/ruleset"
	"qflow/xqueue"
)

var outLinks = []string{"done", "failure", "nohit", "east", "west", "db_eu", "db_us"}

const east, west, dbEU, dbUS = 3, 4, 5, 6

// load compiles rulesets, given as the inside of a JSON list.
func load(rulesets string, links ...string) (*ruleset.Set, *config.Decoder) {
	d := new(config.Decoder)
	specs, _ := config.List(ruleset.Type).Decode(d, d.Parse("flow.json", 1, []byte("["+rulesets+"]")))
	return ruleset.Compile(d, specs, ruleset.Node{OutLinks: links, RCField: "RC"}), d
}

func mustLoad(t testing.TB, rulesets string) *ruleset.Set {
	t.Helper()
	set, d := load(rulesets, outLinks...)
	if err := d.Err(); err != nil {
		t.Fatal(err)
	}
	return set
}

// named makes a ruleset of its other keys.
func named(keys string) string { return `{"Name":"r",` + keys + "}" }

func rule(t testing.TB, keys string) *ruleset.Rule {
	t.Helper()
	return mustLoad(t, named(keys)).Rules[0]
}

func message(body string, properties ...string) xqueue.Message {
	return xqueue.Message{Properties: xqueue.Props(properties...), Body: []byte(body)}
}

const appends = `"BodyAggregation":{"Operation":"append"}`

func Example() {
	var d config.Decoder
	spec, _ := ruleset.Type.Decode(&d, d.Parse("scan.json", 1, []byte(`{
		"Name": "scan",
		"JMSPropertyGroup": {"type": "^scan$"},
		"Split": {"Range": {"From": 1, "To": "##last##", "Parts": 2}}
	}`)))
	set := ruleset.Compile(&d, []*ruleset.Spec{spec}, ruleset.Node{OutLinks: []string{"done", "failure", "nohit", "workers"}})

	m := xqueue.Message{Properties: xqueue.Props("type", "scan", "last", "9")}
	r, _ := set.Match(m)
	plan, _ := r.Plan(m)
	for i := range plan.Len() {
		request, _ := plan.Request(i)
		fmt.Printf("link %d: %s\n", request.Link, request.Body)
	}
	// Output:
	// link 3: {"Start":1,"End":6}
	// link 3: {"Start":6,"End":10}
}

func TestKindsAndDefaults(t *testing.T) {
	for keys, want := range map[string]ruleset.Kind{
		``: ruleset.NoHit, `"PreferredOutLink":"done",` + appends: ruleset.Bypass,
		appends: ruleset.Map, `"SelectedOutLink":"east"`: ruleset.Map, `"Split":{"Buckets":2}`: ruleset.Map,
	} {
		if got := rule(t, keys).Kind; got != want {
			t.Errorf("%s: kind %d, want %d", keys, got, want)
		}
	}
	r := rule(t, `"SelectedOutLink":"east"`)
	if r.TimeToLive != time.Minute || r.MaxInFlight != 1000 || r.MaxDepth != 1 || r.Spacing != 0 || r.Reducer != nil ||
		r.PreferredLink != ruleset.NoLink || r.SplitLink != ruleset.NoLink || r.ReduceLink != ruleset.NoLink {
		t.Errorf("wrong defaults: %+v", r)
	}
	r = rule(t, appends+`,"rate":"600/M","DisplayMask":"70","StringProperty":{"user":""},"ReduceLink":"west"`)
	if r.Spacing != 100*time.Millisecond || fmt.Sprint(r.Display) != "{70 [user]}" || r.ReduceLink != west {
		t.Errorf("wrong values: %+v", r)
	}
}

func TestQuorum(t *testing.T) {
	for _, c := range []struct {
		quorum                string
		total, needed, number int
	}{
		{"0", 3, 3, 0}, {"2", 3, 2, 2}, {"5", 3, 3, 5}, {"34%", 3, 2, 0}, {"7%", 100, 7, 0},
		{"99.9%", 10_000_000, 9_990_000, 0}, {"100%", 7, 7, 0}, {"1%", 0, 0, 0}, {"0.0000001%", 5, 1, 0},
	} {
		q := rule(t, fmt.Sprintf(`"Quorum":%q`, c.quorum)).Quorum
		if q.Needed(c.total) != c.needed || q.Number() != c.number {
			t.Errorf("%+v: needs %d, number %d", c, q.Needed(c.total), q.Number())
		}
	}
}

func TestLinksAndWrites(t *testing.T) {
	for keys, want := range map[string][]int{
		`"Split":{"Link":"east"},"ReduceLink":"west"`:                                 {dbEU, dbUS},
		`"SelectedOutLink":["west","east","west"],"MaxDepth":2,"MapLinks":"db_us"`:    {east, west, dbUS},
		`"SelectedOutLink":{"LinkTemplate":"db_##zone##"}`:                            {dbEU, dbUS},
		`"SelectedOutLink":{"LinkTemplate":"db_##zone##","LinkSubstitution":"s/a//"}`: {east, west, dbEU, dbUS},
	} {
		if got := rule(t, keys).Links(); !slices.Equal(got, want) {
			t.Errorf("%s: links %v, want %v", keys, got, want)
		}
	}
	r := rule(t, `"MaxDepth":2,"MapLinks":["db_us"],"SelectedOutLink":[
		{"LinkTemplate":"east","FieldName":"SQL","Template":"select ##id##"},
		{"LinkTemplate":"west","FieldName":"SQL","Template":"select 1"}]`)
	for link, want := range map[int]bool{east: true, west: false, dbEU: false, dbUS: true} {
		if pos, got := r.Writes(link, "SQL"); got != want || got && pos.String() != "flow.json:2:55" {
			t.Errorf("link %d: writes %t at %s, want %t", link, got, pos, want)
		}
	}
	if _, writes := r.Writes(east, "body"); writes {
		t.Error("no entry writes the body")
	}
}

func TestErrors(t *testing.T) {
	const maps = `"SelectedOutLink":"east",`
	for keys, want := range map[string]string{
		`"TimeToLeave":5`:                               `did you mean "TimeToLive"`,
		`"TimeToLive":0`:                                "above 0",
		`"Quorum":-1`:                                   "whole number",
		`"Quorum":"101%"`:                               "share",
		`"Rate":100`:                                    `"100/s"`,
		`"Rate":"0/s"`:                                  `"100/s"`,
		`"Rate":"NaN/s"`:                                `"100/s"`,
		`"JMSPropertyGroup":{"a":"("}`:                  "JMSPropertyGroup",
		`"JMSPropertyGroup":{"a":[]}`:                   "add an interval",
		`"PatternGroup":{}`:                             "lacks Pattern",
		`"PreferredOutLink":"dome"`:                     `did you mean "done"`,
		`"SelectedOutLink":["east","wast"]`:             `"wast" is not in`,
		`"SelectedOutLink":{"LinkTemplate":"done"}`:     "final exit",
		`"SelectedOutLink":{}`:                          "lacks LinkTemplate",
		`"SelectedOutLink":[]`:                          "is empty",
		`"SelectedOutLink":["east"],"JSONPath":"a"`:     `move it into "Split"`,
		maps + `"ReduceLink":"summer"`:                  "ReduceLink",
		maps + `"MapLinks":["scanner"]`:                 "MapLinks",
		`"Split":{}`:                                    "exactly one",
		`"Split":{"Link":"east","XPath":"//a"}`:         "exactly one",
		`"Split":{"Link":"planner"}`:                    "planner",
		`"Split":{"Buckets":"##n|x##"}`:                 "whole number",
		`"Split":{"Range":{"From":1,"To":2}}`:           "Size and Parts",
		`"Split":{"Range":{"From":1,"To":2,"Size":0}}`:  "from 1 to",
		maps + `"Broadcast":true,"MaxRetry":1`:          "MaxRetry cannot",
		maps + `"Broadcast":true,"HedgeAfter":1`:        "HedgeAfter cannot",
		maps + `"Broadcast":true,"MaxDepth":2`:          "MaxDepth cannot",
		maps + `"Broadcast":true,"Split":{"Buckets":2}`: "Split cannot",
		maps + `"Broadcast":true,"Quorum":"50%"`:        "cannot be a share",
		`},{"Name":"r"`:                                 "Name of its own",
	} {
		_, d := load(named(keys), outLinks...)
		if d.ErrorCount() != 1 || !strings.Contains(d.Err().Error(), want) {
			t.Errorf("%s: got %v, want one error with %q", keys, d.Err(), want)
		}
	}
}

func TestLinksAreCheckedOnlyIfKnown(t *testing.T) {
	if _, d := load(named(appends), outLinks[:3]...); d.ErrorCount() != 1 {
		t.Errorf("a node without collectibles gives %v", d.Err())
	}
	if _, d := load(named(`"SelectedOutLink":"east","ReduceLink":"x"`), "done"); d.Err() != nil {
		t.Errorf("a node whose OutLink was refused gives %v", d.Err())
	}
}

func TestNotes(t *testing.T) {
	const merges = `"BodyAggregation":{"Operation":"merge","JSONPath":"a"},`
	for keys, want := range map[string]string{
		merges + `"Quorum":4`:                                "",
		merges + `"Quorum":5`:                                "only 4 sub-requests",
		merges + `"Quorum":2`:                                "WaitForAll",
		merges + `"Quorum":2,"WaitForAll":false`:             "",
		merges + `"Quorum":"99%","Split":{"Buckets":9}`:      "WaitForAll",
		merges + `"IdleTimeout":1`:                           "without Broadcast",
		merges + `"RetryInterval":1`:                         "without MaxRetry",
		merges + `"MapLinks":"east"`:                         "MaxDepth is 1",
		merges + `"RequestTimeout":61`:                       "above TimeToLive",
		merges + `"HedgeAfter":60,"RequestTimeout":1`:        "HedgeAfter has no effect",
		merges + `"PreferredOutLink":"east"`:                 "beside PreferredOutLink",
		`"BodyAggregation":{"Operation":"first"},"Quorum":1`: "",
		`"Quorum":1`: "to nohit",
		`"PreferredOutLink":"east","TimeToLive":5`: "",
		`"TimeToLive":5`: "",
		`"SelectedOutLink":{"LinkTemplate":"jmx_##h##"}`: "can name no collectible",
		`},{"Name":"late"`: "never tried",
	} {
		_, d := load(named(keys), outLinks...)
		notes := d.Notes()
		if d.Err() != nil || len(notes) != min(1, len(want)) || !strings.Contains(strings.Join(notes, ""), want) {
			t.Errorf("%s: got %q, %v; want a note with %q", keys, notes, d.Err(), want)
		}
	}
}

// Whatever loads can be run.
func FuzzCompile(f *testing.F) {
	f.Add(`"Split":{"Range":{"From":"##n##","To":9,"Parts":2}},"Quorum":"9%","Rate":"1/s"`, "")
	f.Add(`"SelectedOutLink":"east","JSONPath":"a","JMSPropertyGroup":{"n":["[1,)"]}`, `{"a":[1,""]}`)
	f.Add(`"Split":{"XPath":"//b"},"SelectedOutLink":{"LinkTemplate":"east","FieldName":"body","Template":"<c>##body##</c>"}`, `<a><b/></a>`)
	f.Add(`"Split":{"Link":"west"},"MapLinks":"east"`, `[{"Task":"east","Items":[1]}]`)
	f.Fuzz(func(t *testing.T, keys, body string) {
		set, d := load(named(keys), outLinks...)
		if d.Err() != nil {
			return
		}
		m := message(body, "n", "3", "Qflow-Map", "*")
		r, _ := set.Match(m)
		if r == nil || r.Kind != ruleset.Map {
			return
		}
		plan, _ := makePlan(r, m)
		children, _ := r.Children(ruleset.Request{Link: east}, m)
		for _, p := range []ruleset.Plan{plan, children} {
			for i := range min(p.Len(), 10) {
				if request, err := p.Request(i); err == nil && (request.Link < east || p.Lazy() != (request.Item != nil)) {
					t.Errorf("request %d is %+v", i, request)
				}
			}
		}
	})
}
