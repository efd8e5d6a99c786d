package aggregate_test

import (
	"cmp"
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/antchfx/xmlquery"
	"github.com/tidwall/gjson"

	"qflow/aggregate"
	"qflow/xqueue"
)

// A row is a record as a library reads it. An absent field is "".
type row struct{ whole, key, rank string }

// A format writes random replies, and reads them with its library.
type format struct {
	path  string
	shape shape
	field func(name, value string) string
	rows  func(t *testing.T, body string) []row
}

var formats = map[string]format{
	"JSON": {
		`"JSONPath":"Record"`, shape{`{"Record":[`, `{%s%s"id":%d}`, ",", "]}"},
		func(name, value string) string { return fmt.Sprintf("%q: %q,", name, value) },
		func(t *testing.T, body string) (rows []row) {
			if !gjson.Valid(body) {
				t.Fatalf("not JSON: %s", body)
			}
			for _, r := range gjson.Get(body, "Record").Array() {
				rows = append(rows, row{r.Raw, r.Get("k").Str, r.Get("n").Str})
			}
			return rows
		},
	},
	"XML": {
		`"XPath":"//Record"`, shape{"<Result>", "<Record>%s%s<id>%d</id></Record>", "\n", "</Result>"},
		func(name, value string) string { return fmt.Sprintf("<%s>%s</%[1]s>", name, value) },
		func(t *testing.T, body string) (rows []row) {
			document, err := xmlquery.Parse(strings.NewReader(body))
			if err != nil {
				t.Fatalf("%v: %s", err, body)
			}
			for _, r := range xmlquery.Find(document, "//Record") {
				text := func(name string) string {
					if child := r.SelectElement(name); child != nil {
						return child.InnerText()
					}
					return ""
				}
				rows = append(rows, row{r.OutputXML(true), text("k"), text("n")})
			}
			return rows
		},
	},
}

func (f format) randomReplies(r *rand.Rand) []xqueue.Message {
	ranks := []string{"1", "1.0", "-0", "0", "-2.5", "10", "9", "1e1", "9007199254740993", "9007199254740992", "long text a", "long text b", "é"}
	if r.IntN(2) == 0 {
		ranks = ranks[:10]
	}
	mostly := func(name, value string) string {
		if r.IntN(8) == 0 {
			return ""
		}
		return f.field(name, value)
	}
	replies := make([]xqueue.Message, 1+r.IntN(4))
	for i := range replies {
		records := make([]string, r.IntN(1+r.IntN(40)))
		for j := range records {
			records[j] = fmt.Sprintf(f.shape.record, mostly("k", fmt.Sprint(r.IntN(12))), mostly("n", ranks[r.IntN(len(ranks))]), r.IntN(3))
		}
		replies[i].Properties = xqueue.Props("N", ranks[r.IntN(10)])
		replies[i].Body = []byte(f.shape.open + strings.Join(records, f.shape.separator) + f.shape.close)
	}
	return replies
}

// sortRows is SortBy as the manual puts it. Direction is 1 or -1.
func sortRows(rows []row, direction int) {
	number := func(r row) *big.Rat {
		n, _ := new(big.Rat).SetString(cmp.Or(r.rank, "0"))
		return n
	}
	byNumber := !slices.ContainsFunc(rows, func(r row) bool { return number(r) == nil })
	slices.SortStableFunc(rows, func(a, b row) int {
		switch {
		case a.rank == "" || b.rank == "":
			return cmp.Compare(len(b.rank), len(a.rank))
		case byNumber:
			return direction * number(a).Cmp(number(b))
		}
		return direction * strings.Compare(a.rank, b.rank)
	})
}

func firstOfEach(rows []row, key func(row) string) []row {
	seen := map[string]bool{}
	return slices.DeleteFunc(rows, func(r row) bool {
		repeated := seen[key(r)]
		seen[key(r)] = key(r) != ""
		return repeated
	})
}

func TestRecordsEqualLibraries(t *testing.T) {
	for name, f := range formats {
		r := rand.New(rand.NewPCG(1, 2))
		for range 600 {
			replies, operation, keys := f.randomReplies(r), "union", f.path
			var want []row
			for _, reply := range replies {
				want = append(want, f.rows(t, string(reply.Body))...)
			}
			if direction := r.IntN(3) - 1; direction != 0 {
				keys += `,"SortBy":"n","Order":"` + []string{"desc", "", "asc"}[direction+1] + `"`
				sortRows(want, direction)
			}
			switch r.IntN(3) {
			case 0:
				operation = "merge"
			case 1:
				want = firstOfEach(want, func(r row) string { return r.whole })
			default:
				keys += `,"KeyTemplate":"##k##"`
				want = firstOfEach(want, func(r row) string { return r.key })
			}
			if limit := r.IntN(12) - 4; limit > 0 {
				keys += fmt.Sprint(`,"Limit":`, limit)
				want = want[:min(limit, len(want))]
			}
			result, err := reduce(mustLoad(t, onBody(operation, keys)), replies)
			if err != nil || !slices.Equal(f.rows(t, string(result.Body)), want) {
				t.Fatalf("%s %s %s: got %s, %v\nwant %v", name, operation, keys, result.Body, err, want)
			}
		}
	}
}

func TestResultsDoNotDependOnArrival(t *testing.T) {
	var entries []string
	for _, operation := range []string{"max", "min", "sum", "append", "count", "uniqc", "avg", "std"} {
		entries = append(entries, `{"FieldName":"`+operation+`","Operation":"`+operation+`","Of":"N"}`)
	}
	aggregation := `"Aggregation":[` + strings.Join(entries, ",") + "],"
	for _, f := range formats {
		random := rand.New(rand.NewPCG(3, 4))
		for _, keys := range []string{
			`"BodyAggregation":{"Operation":"last"}`, onBody("append", `"Delimiter":"+"`),
			onBody("merge", f.path), onBody("union", f.path+`,"KeyTemplate":"##k##","SortBy":"n","Limit":9`),
		} {
			r := mustLoad(t, aggregation+keys)
			for range 100 {
				replies := f.randomReplies(random)
				want, wantErr := reduce(r, replies)
				got, err := foldAll(r, arrive(t, r, replies, random.Perm(len(replies))))
				if err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("%s:\n got %v %s, %v\nwant %v %s, %v", keys, got.Properties, got.Body, err, want.Properties, want.Body, wantErr)
				}
			}
		}
	}
}

func TestFirstAndLastGoByArrival(t *testing.T) {
	for operation, want := range map[string]string{"first": "c", "last": "b"} {
		r := mustLoad(t, onField(operation, "")+`,"BodyAggregation":{"Operation":"`+operation+`"}`)
		result, err := foldAll(r, arrive(t, r, withValues("a|b|c|d"), []int{2, 0, 3, 1}))
		if result.Properties.Get("N") != want || string(result.Body) != "<"+want+">" || err != nil {
			t.Errorf("%s: got %v %s, %v", operation, result.Properties, result.Body, err)
		}
	}
}

// arrive reads the replies in the given order.
func arrive(t *testing.T, r *aggregate.Reducer, replies []xqueue.Message, order []int) []aggregate.Part {
	parts := make([]aggregate.Part, len(replies))
	for arrival, i := range order {
		parts[i].Arrival = arrival
		if err := r.Read(&parts[i], replies[i], nil); err != nil {
			t.Fatal(err)
		}
	}
	return parts
}
